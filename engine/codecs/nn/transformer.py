"""A transformer layer stack that attends to each slot's latest steps, in a paged ring."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ...kernels.linear import Linear
from ...runtime.paged_cache import AttentionShape
from .network import CodecNetwork, Rows


class Block(NamedTuple):
    """Each norm is part of the projection after it, and each layer scale of the one before it."""

    qkv: Linear
    out: Linear
    expand: Callable[[Tensor], Tensor]  # with its activation
    contract: Linear


class Transformer:
    def __init__(
        self,
        network: CodecNetwork,
        blocks: list[Block],
        shape: AttentionShape,
        steps_per_frame: int = 1,
        rotations: Callable[[Tensor], Tensor] | None = None,  # of positions, in place of the usual
    ) -> None:
        network.attention, network.steps_per_frame = shape, steps_per_frame
        self._place, self._blocks = network.place, blocks
        self._steps_per_frame, self._rotations = steps_per_frame, rotations

    def __call__(self, x: Tensor, rows: Rows) -> Tensor:
        """Frames attend one at a time: written together, later ones would push keys out of a full ring."""
        table, slots, pages = rows
        assert table.cache
        count, steps, width = x.shape
        start = table.positions[slots]
        table.positions.index_copy_(0, slots, start + steps)
        table.positions[-1].zero_()  # so that padding rows have nothing to attend to
        frames = (start + torch.arange(steps, device=x.device)).split(self._steps_per_frame, 1)
        windows = [table.cache.window(slots, positions, pages, self._rotations) for positions in frames]

        x = x.reshape(count, len(frames), -1).transpose(0, 1).contiguous().view(-1, width)  # by frame
        attend = self._place.kernels.ring_attention
        for block, pool in zip(self._blocks, table.cache.pool, strict=True):
            by_frame = zip(block.qkv(x).chunk(len(windows)), windows, strict=True)
            mixed = [attend(qkv, pool, window) for qkv, window in by_frame]
            block.out(mixed[0] if len(mixed) == 1 else torch.cat(mixed), add_to=x)
            block.contract(block.expand(x), add_to=x)
        return x.view(len(frames), count, -1).transpose(0, 1).reshape(count, steps, width)
