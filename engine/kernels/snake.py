"""The snake activation, x + sin²(alpha x) / alpha, which may share a signal's channels with a leaky ReLU."""

import torch
from torch import Tensor

LEAK = 0.01


def snake_terms(alpha: Tensor, channels: int) -> Tensor:
    """[3, channels] in float32: frequency, depth, and the slope below zero.

    Channels past the end of `alpha` get a leaky ReLU.
    """
    alpha = alpha.flatten().float()
    terms = torch.tensor([[0], [0], [LEAK]]).repeat(1, channels)
    terms[:, : len(alpha)] = torch.stack([alpha, 1 / (alpha + 1e-9), torch.ones_like(alpha)])
    return terms


def snake(x: Tensor, terms: Tensor) -> Tensor:
    """x [..., channels]"""
    wide, (frequency, depth, slope) = x.float(), terms
    return torch.maximum(wide, wide * slope).addcmul_((wide * frequency).sin_().square_(), depth).type_as(x)
