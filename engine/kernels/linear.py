"""A linear layer, with the norm before it and the gate or the residual sum after it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from .quantization import Storage, restore, round_inputs, to_int4, to_int8

# Below this many weights, oneDNN's cost per call outweighs its faster product.
PREPACK_FROM = 1 << 17


class Norm(NamedTuple):
    weight: Tensor
    bias: Tensor | None  # With one it is a layer norm, and otherwise an RMS norm.
    eps: float

    def __call__(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return torch.rms_norm(x, self.weight.shape, self.weight, self.eps)
        return torch.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)


@dataclass(frozen=True)
class Weights:
    matrix: Tensor  # [outputs, inputs], or [groups, outputs, inputs] to give each group a share of the input
    bias: Tensor | None = None
    norm: Norm | None = None
    gated: bool = False  # The first half of the outputs gates the second.

    @property
    def grouped(self) -> Tensor:
        return self.matrix if self.matrix.ndim == 3 else self.matrix[None]


class Linear(Protocol):
    weight_bytes: int
    products: int  # per row

    def __call__(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        """x [rows, inputs] or [sequences, rows, inputs] -> [rows, outputs], added to `add_to` if given."""
        ...


class FusingKernels(Protocol):
    """The one part of a suite of kernels that a linear layer calls."""

    def normed_linear(self, x: Tensor, norm: Norm, matrix: Tensor, gated: bool) -> Tensor: ...


def gate(x: Tensor) -> Tensor:
    gates, values = x.chunk(2, -1)
    return F.silu(gates).mul_(values)


class TorchLinear:
    """The weights must be on their device, and in their type."""

    def __init__(
        self, weights: Weights, storage: Storage | None, kernels: Callable[[], FusingKernels] | None = None
    ) -> None:
        """`kernels` gives the suite in use, which may fuse the product with its norm and gate."""
        matrix, self._bias, self._norm = weights.matrix, weights.bias, weights.norm
        self._gated, self._kernels = weights.gated, kernels
        self._quantized = self._prepacked = None
        self._inputs, self._rounds_inputs = matrix.shape[-1], storage == "int4"
        self.weight_bytes, self.products = matrix.nbytes, matrix.numel()
        if storage == "bfloat16":
            matrix = matrix.bfloat16().to(matrix.dtype)
        if storage in ("int8", "int4"):
            self._quantized = (to_int8 if storage == "int8" else to_int4)(matrix)
            self.weight_bytes = sum(part.nbytes for part in self._quantized)
            matrix = matrix.new_empty(0, 0)
        elif _is_worth_prepacking(matrix):
            # `F.linear` repacks the weights on each call, which takes longer than a few rows' product.
            self._prepacked = torch.ops.mkldnn._reorder_linear_weight(matrix, 16)
            matrix = matrix.new_empty(0, 0)
        self._matrix = matrix.mT

    def __call__(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        x = x if x.ndim == 2 else x.flatten(0, 1).contiguous()
        matrix = self._matrix if self._quantized is None else restore(self._quantized, self._inputs).mT
        is_plain = self._bias is None and self._prepacked is None and not self._rounds_inputs
        if self._kernels and self._norm and is_plain:
            y = self._kernels().normed_linear(x, self._norm, matrix.mT, self._gated)
            return y if add_to is None else add_to.add_(y)
        x = self._norm(x) if self._norm else x
        if self._rounds_inputs:
            x = round_inputs(x.unflatten(1, (-1, self._inputs))).flatten(1)
        if self._prepacked is not None:
            y = torch.ops.mkldnn._linear_pointwise(x, self._prepacked, self._bias, "none", [], "")
        elif matrix.ndim == 3:
            y = x.new_empty(len(x), len(matrix), matrix.shape[2])
            torch.bmm(x.view(len(x), len(matrix), -1).transpose(0, 1), matrix, out=y.transpose(0, 1))
            y = y.flatten(1)
        elif self._bias is not None:
            y = torch.addmm(self._bias, x, matrix)
        elif add_to is not None and not self._gated:
            return add_to.addmm_(x, matrix)
        else:
            y = torch.mm(x, matrix)
        y = gate(y) if self._gated else y
        return y if add_to is None else add_to.add_(y)


def _is_worth_prepacking(matrix: Tensor) -> bool:
    return (
        matrix.is_cpu
        and matrix.dtype == torch.float32
        and matrix.ndim == 2
        and matrix.numel() >= PREPACK_FROM
        and torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
    )
