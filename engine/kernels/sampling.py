"""Sampling in which every row has its own settings and its own noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor


class SamplingWork(NamedTuple):
    """The optional parts of sampling. Doing one that no row needs changes no result."""

    candidates: int  # No row has a larger top-k.
    top_p: bool
    penalty: bool


@dataclass(frozen=True)
class Draw:
    """What one step's choices share. Each of K streams, such as the codebooks, chooses a token per row."""

    settings: Tensor  # [B, 5]: temperature, top-k, top-p, repetition penalty, guidance
    keys: Tensor  # [B], from `noise_keys`
    recent: Tensor  # [K, B, window], the tokens to penalize, where -1 is none
    first_stream: int
    vocabulary: int
    work: SamplingWork  # Only the PyTorch twin needs this and what follows.

    @cached_property
    def noise(self) -> Tensor:
        streams = torch.arange(len(self.recent), device=self.keys.device) + self.first_stream
        return gumbel_noise(self.keys, streams, self.vocabulary)


def scramble(x: Tensor) -> Tensor:
    """A bijection on int32 whose high bits depend on all bits of `x`. The masks make the shifts unsigned."""
    x = (x >> 16).bitwise_and_(0xFFFF).bitwise_xor_(x).mul_(0x7FEB352D)
    return (x >> 15).bitwise_and_(0x1FFFF).bitwise_xor_(x).mul_(0x846CA68B - 2**32)


def noise_keys(seeds: Tensor, steps: Tensor) -> Tensor:
    return scramble(scramble(steps.int()) ^ seeds)


def gumbel_noise(keys: Tensor, streams: Tensor, vocabulary: int) -> Tensor:
    """keys [B], streams [K] -> [K, B, vocabulary].

    A function of (seed, step, stream, token) alone, so neither neighbours nor timing change a draw. Noise
    per token, unlike one draw against the cumulative sum, also keeps the choice stable under rounding.
    """
    tokens = torch.arange(vocabulary, dtype=torch.int32, device=keys.device)
    keys = scramble(keys + streams.int()[:, None])
    bits = scramble(keys[..., None] ^ scramble(tokens)) >> 9  # 23 bits, signed
    uniform = bits.float().mul_(2**-23).add_(0.5 + 2**-24)  # never 0 or 1
    return uniform.log_().neg_().log_().neg_()


def penalize(logits: Tensor, recent: Tensor, penalty: Tensor) -> Tensor:
    """logits [B, V], recent [B, window], penalty [B, 1]"""
    seen = torch.zeros(len(logits), logits.shape[1] + 1, dtype=torch.bool, device=logits.device)
    seen = seen.scatter_(1, recent + 1, True)[:, 1:]
    return torch.where(seen, torch.where(logits > 0, logits / penalty, logits * penalty), logits)


def sample(logits: Tensor, draw: Draw, index: int) -> Tensor:
    """logits [B, lanes, V] for the draw's stream `index` -> tokens [B]. A second lane is unconditioned.

    Top-p applies to what top-k leaves. Tokens that tie with the last one kept are kept too.
    """
    temperature, top_k, top_p, penalty, guidance = draw.settings.split(1, 1)
    logits = logits.float()
    logits = logits[:, 0] if logits.shape[1] == 1 else torch.lerp(logits[:, 1], logits[:, 0], guidance)
    if draw.work.penalty:
        logits = penalize(logits, draw.recent[index], penalty)
    best, last_rank = logits.topk(draw.work.candidates).values, top_k.long() - 1
    if draw.work.top_p:
        dropped = best < best.gather(1, last_rank)
        odds = ((best - best[:, :1]) / temperature.clamp(min=1e-6)).masked_fill_(dropped, -torch.inf)
        nucleus = (odds.softmax(-1).cumsum(-1) < top_p).sum(-1, keepdim=True)
        last_rank = torch.where(top_p < 1, torch.minimum(nucleus, last_rank), last_rank)
    # The Gumbel-max trick, scaled by the temperature so that 0 needs no case of its own.
    scores = torch.addcmul(logits, draw.noise[index], temperature)
    return scores.masked_fill_(logits < best.gather(1, last_rank), -torch.inf).argmax(-1)
