"""Where a model's weights go, in which type, and which kernels run on them."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .kernels.cpu.linear import PackedLinear
from .kernels.linear import Linear, Norm, TorchLinear, Weights
from .kernels.suite import PLAIN, Kernels


@dataclass
class Tuning:
    """Shared by all parts of a model, so that they change kernels together."""

    kernels: Kernels = PLAIN
    library: ctypes.CDLL | None = None  # With it, linear layers are packed for C++, and stay so.


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype
    int8: bool = False  # for the linear layers' weights
    tuning: Tuning = field(default_factory=Tuning)

    @property
    def kernels(self) -> Kernels:
        return self.tuning.kernels

    @property
    def type_name(self) -> str:
        return "int8" if self.int8 else str(self.dtype).removeprefix("torch.")

    def __call__(self, tensor: Tensor) -> Tensor:
        # A copy, so that nothing keeps the checkpoint file mapped.
        return tensor.detach().to(self.device, self.dtype, memory_format=torch.contiguous_format, copy=True)

    def exact(self, tensor: Tensor) -> Tensor:
        """In a wider type, for products that are computed once and rounded afterwards."""
        wider = torch.float64 if self.type_name == "float32" else torch.float32
        return tensor.detach().to(self.device, wider)

    def norm(self, module: Any) -> Norm:
        if isinstance(module, Norm):
            return Norm(self(module.weight), None if module.bias is None else self(module.bias), module.eps)
        if isinstance(module, torch.nn.LayerNorm):
            return Norm(self(module.weight), self(module.bias), module.eps)
        return Norm(self(module.alpha.flatten()), None, module.eps)

    def linear(
        self, matrix: Tensor, bias: Tensor | None = None, norm: Any = None, gated: bool = False
    ) -> Linear:
        """`norm` is a `Norm`, or one of moshi's modules."""
        bias, norm = None if bias is None else self(bias), None if norm is None else self.norm(norm)
        if self.tuning.library:
            matrix = matrix.float() if matrix.dtype == torch.float64 else matrix
            return PackedLinear(self.tuning.library, Weights(matrix, bias, norm, gated), self.int8)
        return TorchLinear(
            Weights(self(matrix), bias, norm, gated), self.int8, lambda x: self.kernels.gate(x)
        )
