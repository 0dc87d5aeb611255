"""Inference-only layers that take their weights from a loaded checkpoint."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# Below this many weights, oneDNN's cost per call outweighs its faster product.
PREPACK_FROM = 1 << 17


@dataclass(frozen=True)
class Placement:
    device: torch.device
    dtype: torch.dtype

    def __call__(self, tensor: Tensor) -> Tensor:
        # A copy, so that nothing keeps the checkpoint file mapped.
        return tensor.detach().to(self.device, self.dtype, memory_format=torch.contiguous_format, copy=True)

    def exact(self, tensor: Tensor) -> Tensor:
        """In float32, for products that are computed once and rounded afterwards."""
        return tensor.detach().to(self.device, torch.float32)


class Linear:
    def __init__(self, place: Placement, weight: Tensor, bias: Tensor | None = None) -> None:
        self._bias = None if bias is None else place(bias)
        self._weight = place(weight)
        self._prepacked = (
            place.device.type == "cpu"
            and place.dtype == torch.float32
            and weight.numel() >= PREPACK_FROM
            and torch.backends.mkldnn.is_available()
            and torch.backends.mkldnn.enabled
        )
        if self._prepacked:
            # `F.linear` repacks the weights on each call, which takes longer than a few rows' product.
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, 16)

    def __call__(self, x: Tensor) -> Tensor:
        if self._prepacked:
            return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")
        return F.linear(x, self._weight, self._bias)


class RmsNorm:
    def __init__(self, place: Placement, norm: Any) -> None:
        self._weight = place(norm.alpha.flatten())
        self._eps: float = norm.eps

    def __call__(self, x: Tensor) -> Tensor:
        return torch.rms_norm(x, self._weight.shape, self._weight, self._eps)


class LayerNorm:
    def __init__(self, place: Placement, norm: Any) -> None:
        self._weight, self._bias = place(norm.weight), place(norm.bias)
        self._eps: float = norm.eps

    def __call__(self, x: Tensor) -> Tensor:
        return torch.layer_norm(x, self._weight.shape, self._weight, self._bias, self._eps)


class GatedFeedForward:
    def __init__(self, place: Placement, gating: Any) -> None:
        self._expand = Linear(place, gating.linear_in.weight)
        self._contract = Linear(place, gating.linear_out.weight)

    def __call__(self, x: Tensor) -> Tensor:
        gate, value = self._expand(x).chunk(2, -1)
        return self._contract(F.silu(gate).mul_(value))
