"""Self-attention over a paged ring cache, with the rotary embedding and the cache write."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

PAGE_STEPS = 16


@dataclass(frozen=True)
class Window:
    """What all layers of one step share. B rows have T new steps each.

    As in moshi, all T steps are written before any attends, so in a full ring the earlier ones have already
    lost their oldest keys.
    """

    table: Tensor  # [B, ring pages], the pages of each row's ring
    positions: Tensor  # [B, T]
    turns: Tensor  # [B, T, head_dim / 2, 2], cosine and sine
    context: int  # steps in a ring
    pages: int  # No row uses more of its table. Only the PyTorch twin needs this and what follows.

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
    pages = pool.index_select(0, window.table[:, : window.pages].flatten())
    keys, values = pages.view(rows, -1, 2, heads, head_dim).permute(2, 0, 3, 1, 4)
    mixed = F.scaled_dot_product_attention(qkv[:, :, 0].transpose(1, 2), keys, values, window.visible)
    return mixed.transpose(1, 2).reshape(rows * steps, -1)
