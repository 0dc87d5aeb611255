"""Causal layers that continue each slot's signal from one call to the next.

Signals are [rows, time, channels]. Each convolution is one matrix product over sliding windows: the signals
are so short that a convolution kernel would spend its time rearranging the weights.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from ...kernels.linear import Norm
from ...kernels.snake import snake_terms
from .network import CodecNetwork, Layer, Rows


class SlidingWindows:
    """Turns [B, T, C] into [B, T, taps, C], oldest tap first, reaching back into earlier calls."""

    def __init__(
        self, network: CodecNetwork, channels: int, taps: int, dilation: int = 1, elu: bool = False
    ) -> None:
        self._place, self._dilation, self._elu = network.place, dilation, elu
        self._state = network.remember((taps - 1) * dilation, channels) if taps > 1 else None

    def __call__(self, x: Tensor, rows: Rows) -> Tensor:
        if self._state is None:
            return (F.elu(x) if self._elu else x)[:, :, None]
        past = rows.table.states[self._state]
        return self._place.kernels.sliding_windows(x, past, rows.slots, self._dilation, self._elu)


class CausalConv:
    def __init__(
        self,
        network: CodecNetwork,
        weight: Tensor,
        bias: Tensor | None,
        dilation: int = 1,
        norm: Norm | None = None,  # before a kernel of one tap
        elu: bool = False,  # of the input
    ) -> None:
        _, channels, taps = weight.shape
        self._windows = SlidingWindows(network, channels, taps, dilation, elu)
        self._linear = network.linear(weight.mT.flatten(1), bias, norm)

    def __call__(self, x: Tensor, rows: Rows) -> Tensor:
        return self._linear(self._windows(x, rows).flatten(2)).unflatten(0, x.shape[:2])


def _by_phase(weight: Tensor, stride: int) -> Tensor:
    """A transposed kernel [..., taps * stride] as [..., taps, stride]: oldest input first, by phase."""
    return weight.unflatten(-1, (-1, stride)).flip(-2)


class CausalUpsample:
    """A transposed convolution, as an ordinary one that yields `stride` samples per input."""

    def __init__(
        self, network: CodecNetwork, weight: Tensor, bias: Tensor | None, stride: int, elu: bool = False
    ) -> None:
        self._channels = weight.shape[1]
        kernel = _by_phase(weight, stride).permute(3, 1, 0, 2).flatten(0, 1)  # [stride * out, in, taps]
        self._conv = CausalConv(network, kernel, None if bias is None else bias.repeat(stride), elu=elu)

    def __call__(self, x: Tensor, rows: Rows) -> Tensor:
        return self._conv(x, rows).view(len(x), -1, self._channels)


class GroupedUpsample:
    """A transposed convolution in which each output channel has `group` neighbouring inputs of its own."""

    def __init__(
        self, network: CodecNetwork, weight: Tensor, bias: Tensor | None, stride: int, group: int = 1
    ) -> None:
        kernel = _by_phase(weight[:, 0], stride).unflatten(0, (-1, group))  # [out, group, taps, stride]
        self._kernel = network.place(kernel.permute(2, 1, 3, 0).flatten(0, 1))  # [taps * group, stride, out]
        self._bias = None if bias is None else network.place(bias)
        self._group = group
        self._windows = SlidingWindows(network, len(weight), kernel.shape[2])

    def __call__(self, x: Tensor, rows: Rows) -> Tensor:
        windows = self._windows(x, rows).unflatten(3, (-1, self._group)).mT.flatten(2, 3)
        y = (windows[:, :, :, None] * self._kernel).sum(2).flatten(1, 2)
        return y if self._bias is None else y.add_(self._bias)


class Snake:
    """Channels past the last of `alpha` get a leaky ReLU instead."""

    def __init__(self, network: CodecNetwork, alpha: Tensor, channels: int) -> None:
        self._place = network.place
        self._terms = snake_terms(alpha, channels).to(network.place.device)

    def __call__(self, x: Tensor, rows: Rows) -> Tensor:
        return self._place.kernels.snake(x, self._terms)


class Codebooks:
    """Codes [B, T, K] -> vectors [B, T, K, width]. A code of -1 gives zeros."""

    def __init__(self, network: CodecNetwork, books: Sequence[Tensor]) -> None:
        self._table = network.place(torch.cat([F.pad(book, (0, 0, 1, 0)) for book in books]))
        starts = accumulate((len(book) + 1 for book in books[:-1]), initial=1)
        self._starts = torch.tensor(list(starts), device=network.place.device)

    def __call__(self, codes: Tensor, rows: Rows) -> Tensor:
        return F.embedding(codes + self._starts, self._table)


class Chain:
    def __init__(self, layers: list[Layer], residual: bool = False) -> None:
        self._layers = layers
        self._residual = residual

    def __call__(self, x: Tensor, rows: Rows) -> Tensor:
        y = x
        for layer in self._layers:
            y = layer(y, rows)
        return x + y if self._residual else y


def mean_of(branches: list[Layer]) -> Layer:
    return lambda x, rows: reduce(torch.add, (branch(x, rows) for branch in branches)) / len(branches)


def stateless(function: Callable[[Tensor], Tensor]) -> Layer:
    return lambda x, rows: function(x)
