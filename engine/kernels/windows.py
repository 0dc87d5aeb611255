"""The sliding windows of a causal convolution, with the ELU before it and its memory of earlier calls."""

import torch
import torch.nn.functional as F
from torch import Tensor


def sliding_windows(x: Tensor, past: Tensor, slots: Tensor, dilation: int, elu: bool) -> Tensor:
    """x [B, T, C] -> [B, T, taps, C], oldest tap first.

    past [slots, (taps - 1) * dilation, C] has each slot's latest inputs, and this call updates it.
    """
    reach = past.shape[1]
    x = torch.cat([past.index_select(0, slots), F.elu(x) if elu else x], 1)
    past.index_copy_(0, slots, x[:, -reach:])
    return x.unfold(1, reach + 1, 1)[..., ::dilation].mT
