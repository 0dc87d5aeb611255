"""A linear layer, with the norm before it and the gate or the residual sum after it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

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


def gate(x: Tensor) -> Tensor:
    gates, values = x.chunk(2, -1)
    return F.silu(gates).mul_(values)


def quantize(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """To int8, with a scale for each output."""
    matrix = matrix.float()
    scales = matrix.abs().amax(-1, keepdim=True).clamp(min=1e-30) / 127
    return (matrix / scales).round_().to(torch.int8), scales


class TorchLinear:
    """The weights must be on their device, and in their type."""

    def __init__(self, weights: Weights, int8: bool, gate: Callable[[Tensor], Tensor] = gate) -> None:
        matrix, self._bias, self._norm = weights.matrix, weights.bias, weights.norm
        self._gate = gate if weights.gated else None
        self._scales = self._prepacked = None
        if int8:
            matrix, self._scales = quantize(matrix)
        self.weight_bytes, self.products = matrix.nbytes, matrix.numel()
        if _is_worth_prepacking(matrix):
            # `F.linear` repacks the weights on each call, which takes longer than a few rows' product.
            self._prepacked = torch.ops.mkldnn._reorder_linear_weight(matrix, 16)
            matrix = matrix.new_empty(0, 0)
        self._matrix = matrix.mT

    def __call__(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        x = x if x.ndim == 2 else x.flatten(0, 1).contiguous()
        x = self._norm(x) if self._norm else x
        matrix = self._matrix if self._scales is None else self._matrix * self._scales.mT
        if self._prepacked is not None:
            y = torch.ops.mkldnn._linear_pointwise(x, self._prepacked, self._bias, "none", [], "")
        elif matrix.ndim == 3:
            y = x.new_empty(len(x), len(matrix), matrix.shape[2])
            torch.bmm(x.view(len(x), len(matrix), -1).transpose(0, 1), matrix, out=y.transpose(0, 1))
            y = y.flatten(1)
        elif self._bias is not None:
            y = torch.addmm(self._bias, x, matrix)
        elif add_to is not None and not self._gate:
            return add_to.addmm_(x, matrix)
        else:
            y = torch.mm(x, matrix)
        y = self._gate(y) if self._gate else y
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
