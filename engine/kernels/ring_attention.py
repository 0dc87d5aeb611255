"""Self-attention over a paged ring cache, with the rotary embedding and the cache write."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Window(NamedTuple):
    """What all layers of one step share. B rows have T new steps each."""

    pages: Tensor  # [B * pages], the pages to read
    cells: Tensor  # [B * T], where the new keys and values go
    bias: Tensor  # [B, 1, T, keys], 0 or -inf
    turns: Tensor  # [B, T, 1, 1, head_dim / 2], complex


def rotations(positions: Tensor, head_dim: int, max_period: float) -> Tensor:
    pairs = torch.arange(head_dim // 2, device=positions.device, dtype=torch.float32)
    angles = positions[..., None, None, None] * torch.exp(pairs * (-math.log(max_period) * 2 / head_dim))
    return torch.complex(angles.cos(), angles.sin())


def ring_attention(qkv: Tensor, pool: Tensor, window: Window) -> Tensor:
    """qkv [B * T, 3 * dim], which is overwritten; pool [pages, page_steps, 2, H, D]. Returns [B * T, dim]."""
    rows, steps = window.turns.shape[:2]
    heads, head_dim = pool.shape[-2:]
    qkv = qkv.view(rows, steps, 3, heads, head_dim)
    pairs = torch.view_as_complex(qkv[:, :, :2].float().unflatten(-1, (-1, 2)))
    qkv[:, :, :2] = torch.view_as_real(pairs * window.turns).flatten(-2)
    pool.flatten(0, 1).index_copy_(0, window.cells, qkv[:, :, 1:].flatten(0, 1))
    keys, values = (
        pool.index_select(0, window.pages).view(rows, -1, 2, heads, head_dim).permute(2, 0, 3, 1, 4)
    )
    mixed = F.scaled_dot_product_attention(qkv[:, :, 0].transpose(1, 2), keys, values, window.bias)
    return mixed.transpose(1, 2).reshape(rows * steps, -1)
