"""Where a model's weights go, in which type, and which kernels run on them."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..kernels.cpu.arena import Arena
from ..kernels.cpu.linear import PackedLinear
from ..kernels.linear import Linear, Norm, TorchLinear, Weights
from ..kernels.quantization import Storage
from ..kernels.suite import PLAIN, Kernels


@dataclass
class Tuning:
    """Shared by all parts of a model, so that they change kernels together."""

    kernels: Kernels = PLAIN
    # With it, linear layers are packed for the C++ kernels, which cannot be undone.
    library: ctypes.CDLL | None = None
    degraded: str | None = None  # why the tuned path is not in use
    arena: Arena = field(default_factory=Arena)  # for the packed layers


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype
    storage: Storage | None = None  # for the linear layers' weights, if not `dtype`
    tuning: Tuning = field(default_factory=Tuning)

    @property
    def kernels(self) -> Kernels:
        return self.tuning.kernels

    @property
    def type_name(self) -> str:
        return self.storage or str(self.dtype).removeprefix("torch.")

    @property
    def table_dtype(self) -> torch.dtype:
        """For embeddings. Beside rounded linear layers, their own rounding is too small to matter."""
        return torch.bfloat16 if self.storage else self.dtype

    @property
    def rounds_like(self) -> torch.dtype:
        """The type whose precision the activations have. Inputs to int4 keep 8 bits, as bfloat16 does."""
        return torch.bfloat16 if self.storage == "int4" else self.dtype

    def unquantized(self, dtype: torch.dtype) -> "Placement":
        """For a part of the model that keeps its weights in `dtype`, whatever the rest does."""
        has_kernels = self.tuning.library is None or dtype == torch.float32  # The C++ ones take no other.
        return Placement(self.device, dtype, tuning=self.tuning if has_kernels else Tuning())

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
            weights = Weights(matrix, bias, norm, gated)
            return PackedLinear(self.tuning.library, weights, self.storage, self.tuning.arena)
        return TorchLinear(Weights(self(matrix), bias, norm, gated), self.storage, lambda: self.kernels)
