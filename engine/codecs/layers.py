"""Causal convolutions that continue each slot's signal from one call to the next.

Signals are [rows, time, channels]. Each convolution is one matrix product over sliding windows: the signals
are so short that a convolution kernel would spend its time rearranging the weights.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from ..placement import Placement

Layer = Callable[[Tensor, Tensor], Tensor]  # (signal, the slot of each row) -> signal


class SlotMemory:
    """Makes and resets the state of all layers of a codec."""

    def __init__(self, slots: int, place: Placement) -> None:
        self.place = place
        self._slots = slots
        self._buffers: list[Tensor] = []

    def zeros(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        """[slots + 1, *shape]; the last row is the scratch slot's."""
        buffer = torch.zeros(
            self._slots + 1, *shape, dtype=dtype or self.place.dtype, device=self.place.device
        )
        self._buffers.append(buffer)
        return buffer

    def reset(self, slot: int) -> None:
        for buffer in self._buffers:
            buffer[slot].zero_()

    def save(self, slot: int) -> list[Tensor]:
        return [buffer[slot].clone() for buffer in self._buffers]

    def restore(self, slot: int, saved: list[Tensor]) -> None:
        for buffer, state in zip(self._buffers, saved, strict=True):
            buffer[slot].copy_(state)


class SlidingWindows:
    """Turns [B, T, C] into [B, T, taps, C], oldest tap first, reaching back into earlier calls."""

    def __init__(self, memory: SlotMemory, channels: int, taps: int, dilation: int = 1) -> None:
        self._reach = (taps - 1) * dilation
        self._dilation = dilation
        self._past = memory.zeros(self._reach, channels) if self._reach else None

    def __call__(self, x: Tensor, rows: Tensor) -> Tensor:
        if self._past is not None:
            x = torch.cat([self._past.index_select(0, rows), x], 1)
            self._past.index_copy_(0, rows, x[:, -self._reach :])
        return x.unfold(1, self._reach + 1, 1)[..., :: self._dilation].mT


class CausalConv:
    def __init__(self, memory: SlotMemory, weight: Tensor, bias: Tensor | None, dilation: int = 1) -> None:
        _, channels, taps = weight.shape
        self._windows = SlidingWindows(memory, channels, taps, dilation)
        self._linear = memory.place.linear(weight.mT.flatten(1), bias)

    def __call__(self, x: Tensor, rows: Tensor) -> Tensor:
        return self._linear(self._windows(x, rows).flatten(2)).unflatten(0, x.shape[:2])


def _by_phase(weight: Tensor, stride: int) -> Tensor:
    """A transposed kernel [..., taps * stride] as [..., taps, stride]: oldest input first, by phase."""
    return weight.unflatten(-1, (-1, stride)).flip(-2)


class CausalUpsample:
    """A transposed convolution, as an ordinary one that yields `stride` samples per input."""

    def __init__(self, memory: SlotMemory, weight: Tensor, bias: Tensor | None, stride: int) -> None:
        self._channels = weight.shape[1]
        kernel = _by_phase(weight, stride).permute(3, 1, 0, 2).flatten(0, 1)  # [stride * out, in, taps]
        self._conv = CausalConv(memory, kernel, None if bias is None else bias.repeat(stride))

    def __call__(self, x: Tensor, rows: Tensor) -> Tensor:
        return self._conv(x, rows).view(len(x), -1, self._channels)


class DepthwiseUpsample:
    """A transposed convolution of each channel on its own."""

    def __init__(self, memory: SlotMemory, weight: Tensor, stride: int) -> None:
        self._kernel = memory.place(_by_phase(weight[:, 0], stride).permute(1, 2, 0))  # [taps, stride, C]
        self._windows = SlidingWindows(memory, len(weight), len(self._kernel))

    def __call__(self, x: Tensor, rows: Tensor) -> Tensor:
        return (self._windows(x, rows)[:, :, :, None] * self._kernel).sum(2).flatten(1, 2)


class Chain:
    def __init__(self, layers: list[Layer], residual: bool = False) -> None:
        self._layers = layers
        self._residual = residual

    def __call__(self, x: Tensor, rows: Tensor) -> Tensor:
        y = x
        for layer in self._layers:
            y = layer(y, rows)
        return x + y if self._residual else y


def elu(x: Tensor, rows: Tensor) -> Tensor:
    return F.elu(x)
