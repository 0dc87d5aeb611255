"""The depth model's attention, to the few codebooks chosen so far."""

import torch.nn.functional as F
from torch import Tensor


def depth_attention(qkv: Tensor, cache: Tensor, step: int) -> Tensor:
    """qkv [B, 3 * dim]; cache [B, steps, 2, H, D], whose entry `step` this call fills. Returns [B, dim]."""
    rows, _, _, heads, head_dim = cache.shape
    qkv = qkv.view(rows, 3, heads, head_dim)
    cache[:, step] = qkv[:, 1:]
    keys, values = cache[:, : step + 1].permute(2, 0, 3, 1, 4)
    return F.scaled_dot_product_attention(qkv[:, 0, :, None], keys, values).reshape(rows, -1)
