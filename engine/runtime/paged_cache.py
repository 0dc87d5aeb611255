"""Ring caches of keys and values, made of pages that a slot takes as it grows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..kernels.ring_attention import PAGE_STEPS, Window, rotations
from .placement import Placement
from .transfer import upload

# Attention masks what a slot has not written, but a mask does not hide a NaN. So unused table entries point
# to a page that stays zero, and pages are cleared before reuse.
ZERO_PAGE, SCRATCH_PAGE = 0, 1


@dataclass(frozen=True)
class AttentionShape:
    layers: int
    heads: int
    head_dim: int
    context: int
    max_period: float

    @classmethod
    def of(cls, transformer: Any) -> "AttentionShape":
        attention = transformer.layers[0].self_attn
        head_dim = attention.embed_dim // attention.num_heads
        layers = len(transformer.layers)
        return cls(layers, attention.num_heads, head_dim, attention.context, transformer.max_period)

    def pages_for(self, steps: int) -> int:
        return -(-min(steps, self.context) // PAGE_STEPS)

    def page_bytes(self, dtype: torch.dtype) -> int:
        return self.layers * PAGE_STEPS * 2 * self.heads * self.head_dim * dtype.itemsize

    def ring_bytes(self, dtype: torch.dtype) -> int:
        return self.pages_for(self.context) * self.page_bytes(dtype)


class PagedCache:
    """Each slot has `lanes` rings of `shape.context` steps.

    With `max_bytes` the pool may be too small for all of them at full length. `Claims` then sees to it
    that no slot reserves a page that is not there.
    """

    def __init__(
        self, slots: int, lanes: int, shape: AttentionShape, place: Placement, max_bytes: int | None = None
    ) -> None:
        self.shape = shape
        self._lanes = lanes
        ring_pages = shape.pages_for(shape.context)
        usable = slots * lanes * ring_pages
        if max_bytes is not None:
            usable = min(usable, max_bytes // shape.page_bytes(place.dtype))
        # Left untouched, so that on a CPU only the pages in use become resident.
        self.pool = torch.empty(
            (shape.layers, 2 + usable, PAGE_STEPS, 2, shape.heads, shape.head_dim),
            dtype=place.dtype,
            device=place.device,
        )
        self.pool[:, :2] = 0
        self._table = torch.full((slots + 1, lanes, ring_pages), ZERO_PAGE, device=place.device)
        self._table[slots] = SCRATCH_PAGE
        self._free = list(range(usable + 1, SCRATCH_PAGE, -1))
        self._owned: list[list[int]] = [[] for _ in range(slots)]
        self.pages_per_lane = usable // lanes
        self.holds_every_ring = usable == slots * lanes * ring_pages
        # The page counts for which a graph of the PyTorch kernels is recorded.
        self.buckets = [4 << n for n in range(ring_pages.bit_length()) if 4 << n < ring_pages] + [ring_pages]

    @property
    def pages_in_use(self) -> int:
        return sum(map(len, self._owned))

    def reserve(self, steps_of_slot: Mapping[int, int]) -> int:
        """Give each slot pages for its steps in all, and return the most pages in one of their rings."""
        taken, context = [], self.shape.context
        for slot, steps in steps_of_slot.items():
            owned = self._owned[slot]
            while len(owned) // self._lanes * PAGE_STEPS < min(steps, context):
                index, lane = divmod(len(owned), self._lanes)
                owned.append(self._free.pop())
                taken.append((slot, lane, index, owned[-1]))
        if taken:
            *places, pages = upload(taken, self.pool.device).unbind(1)
            self.pool.index_fill_(1, pages, 0)
            self._table.index_put_(tuple(places), pages)
        return self.shape.pages_for(max(steps_of_slot.values()))

    def release(self, slot: int) -> None:
        self._free += reversed(self._owned[slot])
        self._owned[slot] = []
        self._table[slot].fill_(ZERO_PAGE)

    def save(self, slot: int) -> Tensor:
        return self.pool.index_select(1, upload(self._owned[slot], self.pool.device))

    def restore(self, slot: int, pages: Tensor) -> None:
        """Puts saved pages into a slot, which must have none of its own."""
        self.reserve({slot: pages.shape[1] // self._lanes * PAGE_STEPS})
        self.pool.index_copy_(1, upload(self._owned[slot], self.pool.device), pages)

    def window(
        self,
        rows: Tensor,
        positions: Tensor,
        pages: int,
        turns_of: Callable[[Tensor], Tensor] | None = None,
        earlier: Tensor | None = None,
    ) -> Window:
        """For the steps at `positions` [B, T]. `turns_of` is for a model with rotations of its own, and
        `earlier` [B] for rows that come in runs."""
        if earlier is not None:
            earlier = earlier[:, None].expand(-1, self._lanes).flatten().contiguous()
        positions = positions[:, None].expand(-1, self._lanes, -1).flatten(0, 1).contiguous()
        shape = self.shape
        turns = turns_of(positions) if turns_of else rotations(positions, shape.head_dim, shape.max_period)
        return Window(
            self._table[rows].flatten(0, 1), positions, turns, shape.context, pages, earlier, self._lanes
        )
