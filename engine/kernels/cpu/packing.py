"""Lays a linear layer's weights out as `linear.cpp` reads them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..linear import Weights
from ..quantization import GROUP, Storage, to_int4, to_int8

WIDE_STRIP = 4  # as in wide_formats.h


class Layout(NamedTuple):
    """What differs between instruction sets."""

    width: int  # floats in a vector. A panel is two vectors of columns.
    int8_step: int  # inputs that lie side by side in a lane


class Packed(NamedTuple):
    """The fields of `Matrix` in linear.cpp."""

    panels: Tensor
    scales: Tensor | None
    bias: Tensor | None
    norm_weight: Tensor | None
    norm_bias: Tensor | None
    eps: float
    weight_bits: int
    groups: int
    inputs: int
    outputs: int
    gated: int


def pack(
    weights: Weights,
    storage: Storage | None,
    layout: Layout,
    keep: Callable[[Tensor], Tensor],  # makes a contiguous copy of the panels
) -> Packed:
    matrix, norm, width = weights.grouped.detach(), weights.norm, layout.width
    groups, outputs, inputs = matrix.shape
    outputs //= 1 + weights.gated

    def in_panels(columns: Tensor) -> Tensor:
        """[groups, outputs, n] -> [groups, panels, 2, width, n]"""
        if not weights.gated:
            return _padded(columns, -2, 2 * width).unflatten(1, (-1, 2, width))
        halves = _padded(columns.unflatten(1, (2, -1)), -2, width)
        return halves.unflatten(2, (-1, width)).transpose(1, 2)

    def by_input(columns: Tensor) -> Tensor:
        return in_panels(columns).permute(0, 1, 4, 2, 3)

    def paired(columns: Tensor) -> Tensor:
        """Packs in bfloat16, where each 32-bit word holds one column from each half of a panel."""
        return in_panels(columns).permute(0, 1, 4, 3, 2)

    scales = None
    if storage == "int4":
        codes, group_scales = to_int4(matrix)
        words = by_input(codes.flatten(2).view(torch.int32)).unflatten(2, (-1, GROUP // 8)).flatten(3)
        scale_words = paired(group_scales[..., 0]).contiguous().flatten(3).view(torch.int32)
        bits, panels = 4, torch.cat([words, scale_words], 3)
    elif storage == "int8":
        codes, scales = to_int8(matrix)
        strip, lane = (GROUP, torch.int32) if layout.int8_step == 4 else (WIDE_STRIP, torch.int16)
        bits, panels = 8, by_input(_padded(codes, -1, strip).view(lane))
    elif storage == "bfloat16" or _is_bfloat16(matrix):
        bits, panels = 16, paired(_padded(matrix.bfloat16(), -1, WIDE_STRIP))
    else:
        bits, panels = 32, by_input(_padded(matrix.float(), -1, WIDE_STRIP))

    def by_column(values: Tensor | None) -> Tensor | None:
        return None if values is None else _floats(in_panels(values.view(groups, -1, 1)))

    return Packed(
        keep(panels),
        by_column(scales),
        by_column(weights.bias),
        _floats(norm.weight) if norm else None,
        _floats(norm.bias) if norm and norm.bias is not None else None,
        norm.eps if norm else 0,
        *(bits, groups, inputs, outputs, int(weights.gated)),
    )


def _is_bfloat16(matrix: Tensor) -> bool:
    """Whether bfloat16 holds every weight exactly, so that half the bytes will do."""
    return matrix.dtype == torch.bfloat16 or torch.equal(matrix.bfloat16().float(), matrix.float())


def _padded(tensor: Tensor, dim: int, multiple: int) -> Tensor:
    """`dim` counts from the end."""
    missing = -tensor.shape[dim] % multiple
    return F.pad(tensor, (0, 0) * (-1 - dim) + (0, missing)) if missing else tensor


def _floats(values: Tensor) -> Tensor:
    return values.detach().float().clone(memory_format=torch.contiguous_format)
