"""Self-attention over a paged ring cache, with the rotary embedding and the cache write."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

PAGE_STEPS = 16
# Keys are gathered this much at a time, so that falling back to PyTorch needs no more memory than planned.
GATHERED_BYTES = 2**28


@dataclass(frozen=True)
class Window:
    """What all layers of one step share. B rows have T new steps each.

    As in moshi, all T steps are written before any attends, so in a full ring the earlier ones have already
    lost their oldest keys.

    With T = 1, rows may also come in runs: successive steps of one ring, which must not wrap within the run.
    """

    table: Tensor  # [B, ring pages], the pages of each row's ring
    positions: Tensor  # [B, T]
    turns: Tensor  # [B, T, head_dim / 2, 2], cosine and sine
    context: int  # steps in a ring
    pages: int  # No row uses more of its table. Only the PyTorch twin needs this, and the properties.
    earlier: Tensor | None = None  # [B], the steps of its run that come before a row. Only Triton needs it.
    lanes: int = 1  # from one row of a run to the next

    @cached_property
    def cells(self) -> Tensor:
        """[B * T], where the new keys and values go"""
        ring = self.positions % self.context
        return (self.table.gather(1, ring // PAGE_STEPS) * PAGE_STEPS + ring % PAGE_STEPS).flatten()

    @cached_property
    def visible(self) -> Tensor:
        """[B, 1, T, keys]"""
        index = torch.arange(self.pages * PAGE_STEPS, device=self.table.device)
        newest = self.positions[:, -1:]
        stored = (newest - (newest - index) % self.context)[:, None]  # the position in each cell
        return ((index < self.context) & (stored >= 0) & (stored <= self.positions[:, :, None]))[:, None]


def rotations(positions: Tensor, head_dim: int, max_period: float) -> Tensor:
    pairs = torch.arange(head_dim // 2, device=positions.device, dtype=torch.float32)
    angles = positions[..., None] * torch.exp(pairs * (-math.log(max_period) * 2 / head_dim))
    return torch.stack([angles.cos(), angles.sin()], -1)


def ring_attention(qkv: Tensor, pool: Tensor, window: Window) -> Tensor:
    """qkv [B * T, 3 * dim], which is overwritten; pool [pages, PAGE_STEPS, 2, H, D]. Returns [B * T, dim]."""
    rows, steps = window.positions.shape
    heads, head_dim = pool.shape[-2:]
    qkv = qkv.view(rows, steps, 3, heads, head_dim)
    pairs = torch.view_as_complex(qkv[:, :, :2].float().unflatten(-1, (-1, 2)))
    turns = torch.view_as_complex(window.turns)[:, :, None, None]
    qkv[:, :, :2] = torch.view_as_real(pairs * turns).flatten(-2)
    pool.flatten(0, 1).index_copy_(0, window.cells, qkv[:, :, 1:].flatten(0, 1))
    table = window.table[:, : window.pages]
    at_once = max(1, GATHERED_BYTES // (window.pages * pool[0].nbytes))
    parts = zip(*(each.split(at_once) for each in (qkv[:, :, 0], table, window.visible)), strict=True)
    mixed = [_attend(queries, pool, pages, visible) for queries, pages, visible in parts]
    return (mixed[0] if len(mixed) == 1 else torch.cat(mixed)).reshape(rows * steps, -1)


def _attend(queries: Tensor, pool: Tensor, table: Tensor, visible: Tensor) -> Tensor:
    """queries [B, T, H, D] -> [B, T, H, D]"""
    pages = pool.index_select(0, table.flatten())
    keys, values = pages.view(len(table), -1, *pool.shape[2:]).permute(2, 0, 3, 1, 4)
    return F.scaled_dot_product_attention(queries.transpose(1, 2), keys, values, visible).transpose(1, 2)
