"""A decoder's layers hold only weights. Their state is kept apart, by slot, so tables can share them."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ....common.garbage import return_freed_memory
from ...kernels.linear import Linear
from ...runtime.paged_cache import AttentionShape, PagedCache
from ...runtime.placement import Placement

LARGE_BYTES = 2**20


class Rows(NamedTuple):
    """Tells a layer which slot each row of its input belongs to."""

    table: "SlotTable"
    slots: Tensor  # [B]
    pages: int  # of the attention cache, that any of them uses


Layer = Callable[[Tensor, Rows], Tensor]


class CodecNetwork:
    """Layers from codes [B, T, codebooks] to PCM [B, samples, 1], and what they remember of a slot."""

    def __init__(self, place: Placement) -> None:
        self.place = place
        self.layers: list[Layer] = []
        self.states: list[tuple[int, ...]] = []
        self.attention: AttentionShape | None = None
        self.steps_per_frame = 1  # of attention

    def remember(self, *shape: int) -> int:
        """Reserves a state of this shape for each slot, and returns its index in a table's `states`."""
        self.states.append(shape)
        return len(self.states) - 1

    def linear(
        self, matrix: Tensor, bias: Tensor | None = None, norm: Any = None, gated: bool = False
    ) -> Linear:
        linear = self.place.linear(matrix, bias, norm, gated)
        if matrix.nbytes >= LARGE_BYTES:  # The copies made in packing it would add a fifth to Fish's peak.
            return_freed_memory()
        return linear

    @property
    def slot_bytes(self) -> int:
        ring = self.attention.ring_bytes(self.place.dtype) if self.attention else 0
        return ring + sum(map(math.prod, self.states)) * self.place.dtype.itemsize


class SlotTable:
    """Runs a network on any of its slots. One more, the scratch slot, is for padding rows."""

    def __init__(self, network: CodecNetwork, slots: int) -> None:
        self.network, place = network, network.place
        sizes = list(map(math.prod, network.states))
        # In one tensor, so that one operation resets a slot.
        self._memory = torch.zeros(slots + 1, sum(sizes), dtype=place.dtype, device=place.device)
        parts = zip(self._memory.split(sizes, 1), network.states, strict=True)
        self.states = [part.unflatten(1, shape) for part, shape in parts]
        self.positions = torch.zeros(slots + 1, 1, dtype=torch.long, device=place.device)
        self.cache = network.attention and PagedCache(slots, 1, network.attention, place)

    @property
    def buckets(self) -> list[int]:
        """The values of `pages` for which to record graphs."""
        return self.cache.buckets if self.cache else [0]

    def reset(self, slot: int) -> None:
        self._memory[slot].zero_()
        self.positions[slot].zero_()
        if self.cache:
            self.cache.release(slot)

    def save(self, slot: int) -> list[Tensor]:
        pages = [self.cache.save(slot)] if self.cache else []
        return [self._memory[slot].clone(), self.positions[slot].clone(), *pages]

    def restore(self, slot: int, saved: list[Tensor]) -> None:
        self._memory[slot], self.positions[slot], *pages = saved
        if self.cache:
            self.cache.restore(slot, *pages)

    def reserve(self, frames_of_slot: Mapping[int, int]) -> int:
        """Make room for each slot's first frames, and return the `pages` that decoding needs."""
        if not self.cache:
            return 0
        steps = self.network.steps_per_frame
        return self.cache.reserve({slot: frames * steps for slot, frames in frames_of_slot.items()})

    def decode(self, slots: Tensor, codes: Tensor, pages: int) -> Tensor:
        """codes [B, T, codebooks] -> pcm [B, samples]"""
        x, rows = codes, Rows(self, slots, pages)
        for layer in self.network.layers:
            x = layer(x, rows)
        return x[..., 0]
