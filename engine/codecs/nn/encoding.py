"""Parts of encoders. They see a whole clip, [1, channels, time], and are modules so as to change device."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PIECE_SAMPLES = 2**19  # The convolutions take this many at once, which bounds their memory.
HEAD_DIM = 64


class Op(nn.Module):
    """Calls `function(x, *tensors)`."""

    def __init__(self, function: Callable[..., Tensor], *tensors: Tensor | None) -> None:
        super().__init__()
        self._function = function
        for index, tensor in enumerate(tensors):
            self.register_buffer(str(index), tensor)

    def forward(self, x: Tensor) -> Tensor:
        return self._function(x, *self._buffers.values())


class Conv(Op):
    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        stride: int = 1,
        dilation: int = 1,
        centred: bool = False,
        edges: str = "constant",
    ) -> None:
        padding = (weight.shape[2] - 1) * dilation + 1 - stride
        sides = ((padding + 1) // 2,) * 2 if centred else (padding, 0)

        def convolve(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
            groups = x.shape[1] // weight.shape[1]
            return F.conv1d(F.pad(x, sides, edges), weight, bias, stride, 0, dilation, groups)

        super().__init__(convolve, weight, bias)
        self.stride, self.sides = stride, sides


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class Mean(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return reduce(torch.add, (branch(input) for branch in self)) / len(self)


class InPieces(nn.Sequential):
    """Convolutions, with the result of running them on the whole clip at once."""

    def forward(self, input: Tensor) -> Tensor:
        stride, before, after = 1, 0, 0
        for conv in (each for each in self.modules() if isinstance(each, Conv)):
            before, after = before + conv.sides[0] * stride, after + conv.sides[1] * stride
            stride *= conv.stride
        return in_pieces(super().forward, input, stride, before, after, PIECE_SAMPLES)


def in_pieces(
    function: Callable[[Tensor], Any], x: Tensor, stride: int, before: int, after: int, piece: int
) -> Tensor:
    """For a function that gives a step for each `stride` inputs, and looks only so far each way."""
    before, after, piece = (-(-size // stride) * stride for size in (before, after, piece))
    parts = []
    for start in range(0, x.shape[-1], piece):
        lead = min(start, before)
        y = function(x[..., start - lead : start + piece + after])
        parts.append(y[..., lead // stride : (lead + piece) // stride])
    return torch.cat(parts, -1)


def whole_frames(pcm: Tensor, frame_samples: int) -> Tensor:
    """[samples] -> [1, 1, samples], with silence to fill the last frame"""
    return F.pad(pcm, (0, -len(pcm) % frame_samples))[None, None]


def rope_frequencies(device: torch.device) -> Tensor:
    return (1 / 10_000 ** (torch.arange(0, HEAD_DIM, 2).float() / HEAD_DIM)).to(device)
