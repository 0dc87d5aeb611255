"""Ring caches of keys and values, made of pages that a slot takes as it grows."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .kernels.ring_attention import Window, rotations

PAGE_STEPS = 16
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


class PagedCache:
    """Each slot has `lanes` rings of `shape.context` steps. The pool can hold all of them at full length."""

    def __init__(
        self, slots: int, lanes: int, shape: AttentionShape, dtype: torch.dtype, device: torch.device
    ) -> None:
        self._shape = shape
        self._lanes = lanes
        ring_pages = self.pages_for(shape.context)
        pages = 2 + slots * lanes * ring_pages
        # Left untouched, so that on a CPU only the pages in use become resident.
        self.pool = torch.empty(
            shape.layers, pages, PAGE_STEPS, 2, shape.heads, shape.head_dim, dtype=dtype, device=device
        )
        self.pool[:, :2] = 0
        self._table = torch.full((slots + 1, lanes, ring_pages), ZERO_PAGE, device=device)
        self._table[slots] = SCRATCH_PAGE
        self._free = list(range(pages - 1, SCRATCH_PAGE, -1))
        self._owned: list[list[int]] = [[] for _ in range(slots)]
        # The page counts for which a graph is recorded.
        self.buckets = [4 << n for n in range(ring_pages.bit_length()) if 4 << n < ring_pages] + [ring_pages]

    @property
    def pages_in_use(self) -> int:
        return sum(map(len, self._owned))

    def pages_for(self, steps: int) -> int:
        return -(-min(steps, self._shape.context) // PAGE_STEPS)

    def reserve(self, slot: int, steps: int) -> int:
        """Give the slot room for `steps` steps in all, and return the pages in each of its rings."""
        owned, needed = self._owned[slot], self.pages_for(steps)
        while len(owned) < needed * self._lanes:
            index, lane = divmod(len(owned), self._lanes)
            owned.append(self._free.pop())
            self.pool[:, owned[-1]].zero_()
            self._table[slot, lane, index].fill_(owned[-1])
        return needed

    def release(self, slot: int) -> None:
        self._free += reversed(self._owned[slot])
        self._owned[slot] = []
        self._table[slot].fill_(ZERO_PAGE)

    def save(self, slot: int) -> Tensor:
        return self.pool[:, self._owned[slot]]

    def restore(self, slot: int, pages: Tensor) -> None:
        """Into a slot that has none."""
        self.reserve(slot, pages.shape[1] // self._lanes * PAGE_STEPS)
        self.pool[:, self._owned[slot]] = pages

    def window(self, rows: Tensor, positions: Tensor, pages: int) -> Window:
        """Where the steps at `positions` [B, T] go, and what they see among the first `pages` pages."""
        context = self._shape.context
        table = self._table[rows].flatten(0, 1)  # [B * lanes, ring_pages]
        positions = positions[:, None].expand(-1, self._lanes, -1).flatten(0, 1)
        ring = positions % context
        cells = table.gather(1, ring // PAGE_STEPS) * PAGE_STEPS + ring % PAGE_STEPS

        # As in moshi, all T steps are written before any attends, so in a full ring the earlier ones
        # have already lost their oldest keys.
        index = torch.arange(pages * PAGE_STEPS, device=rows.device)
        newest = positions[:, -1:]
        stored = (newest - (newest - index) % context)[:, None]  # [B, 1, keys], the position in each cell
        hidden = (index >= context) | (stored < 0) | (stored > positions[:, :, None])
        bias = torch.zeros_like(hidden, dtype=self.pool.dtype).masked_fill_(hidden, -torch.inf)
        turns = rotations(positions, self._shape.head_dim, self._shape.max_period)
        return Window(table[:, :pages].flatten(), cells.flatten(), bias[:, None], turns)
