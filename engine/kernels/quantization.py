"""Rounds a linear layer's weights to fewer bits, and restores them for plain PyTorch."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

Storage = Literal["bfloat16", "int8", "int4"]  # of weights whose products are float32

GROUP = 32  # inputs that share a scale in int4
PIECE = 2**20  # weights rounded at a time, so that their float32 copies stay small
TINY = 1e-30


class Quantized(NamedTuple):
    codes: Tensor
    scales: Tensor


def to_int8(matrix: Tensor) -> Quantized:
    """[..., inputs] -> codes [..., inputs], scales [..., 1]"""

    def rounded(rows: Tensor) -> Quantized:
        scales = rows.abs().amax(-1, keepdim=True).clamp_(min=TINY) / 127
        return Quantized(rows.div_(scales).round_().to(torch.int8), scales)

    return _in_pieces(rounded, matrix)


def to_int4(matrix: Tensor) -> Quantized:
    """[..., inputs] -> codes [..., groups, GROUP / 2], scales [..., groups, 1] in bfloat16

    A weight is `(code - 8) * scale`. Of every eight inputs, the first four are the low halves of four bytes.
    """

    def rounded(rows: Tensor) -> Quantized:
        groups = _in_groups(rows)
        least, most = groups.amin(-1, keepdim=True), groups.amax(-1, keepdim=True)
        # The scale's sign puts the largest weight at -8, so that all 16 codes are of use.
        scales = (torch.where(most > -least, most, least) / -8).bfloat16()
        divisors = torch.where(scales == 0, 1, scales.float())
        # Through int8, which PyTorch converts to several times faster than uint8.
        codes = groups.div_(divisors).add_(8.5).clamp_(0, 15).to(torch.int8)
        words = codes.view(torch.int64)
        return Quantized((words | words >> 28).to(torch.int32).view(torch.uint8), scales)

    return _in_pieces(rounded, matrix)


def restore(quantized: Quantized, inputs: int) -> Tensor:
    """The float32 matrix that either kind stands for."""
    codes, scales = quantized
    if codes.dtype == torch.int8:
        return codes * scales
    words = codes.view(torch.int32).long()
    codes = (words & 0x0F0F0F0F | (words & 0xF0F0F0F0) << 28).view(torch.int8)
    return codes.float().sub_(8).mul_(scales.float()).flatten(-2)[..., :inputs]


def round_inputs(x: Tensor) -> Tensor:
    """The values that int4 weights are multiplied with: 8 bits, with a scale for each group."""
    groups = _in_groups(x)
    units = groups.abs().amax(-1, keepdim=True).clamp_(min=1e-20) / 127
    return (groups / units).round_().mul_(units).flatten(-2)[..., : x.shape[-1]]


def _in_groups(values: Tensor) -> Tensor:
    missing = -values.shape[-1] % GROUP
    return (F.pad(values, (0, missing)) if missing else values).unflatten(-1, (-1, GROUP))


def _in_pieces(rounded: Callable[[Tensor], Quantized], matrix: Tensor) -> Quantized:
    pieces = matrix.detach().flatten(0, -2).split(max(1, PIECE // matrix.shape[-1]))
    results = [
        rounded(piece.to(torch.float32, memory_format=torch.contiguous_format, copy=True)) for piece in pieces
    ]
    return Quantized(
        *(torch.cat(parts).unflatten(0, matrix.shape[:-1]) for parts in zip(*results, strict=True))
    )
