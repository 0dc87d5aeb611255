"""Sampling in which every row has its own settings and its own noise."""

import torch
from torch import Tensor


def scramble(x: Tensor) -> Tensor:
    """A bijection on int32 whose high bits depend on all bits of `x`. The masks make the shifts unsigned."""
    x = (x >> 16).bitwise_and_(0xFFFF).bitwise_xor_(x).mul_(0x7FEB352D)
    return (x >> 15).bitwise_and_(0x1FFFF).bitwise_xor_(x).mul_(0x846CA68B - 2**32)


def gumbel_noise(seeds: Tensor, steps: Tensor, streams: Tensor, vocabulary: int) -> Tensor:
    """seeds [B], steps [B], streams [K] -> [K, B, vocabulary].

    A function of (seed, step, stream, token) alone, so neither neighbours nor timing change a draw. Noise
    per token, unlike one draw against the cumulative sum, also keeps the choice stable under rounding.
    """
    tokens = torch.arange(vocabulary, dtype=torch.int32, device=seeds.device)
    keys = scramble(scramble(scramble(steps.int()) ^ seeds) + streams.int()[:, None])
    bits = scramble(keys[..., None] ^ scramble(tokens)) >> 9  # 23 bits, signed
    uniform = bits.float().mul_(2**-23).add_(0.5 + 2**-24)  # never 0 or 1
    return uniform.log_().neg_().log_().neg_()


def penalize(logits: Tensor, recent: Tensor, penalty: Tensor) -> Tensor:
    """Discourage the tokens `recent` [B, window], where -1 is none. logits [B, V], penalty [B, 1]."""
    seen = torch.zeros(len(logits), logits.shape[1] + 1, dtype=torch.bool, device=logits.device)
    seen = seen.scatter_(1, recent + 1, True)[:, 1:]
    return torch.where(seen, torch.where(logits > 0, logits / penalty, logits * penalty), logits)


def sample(
    logits: Tensor,
    noise: Tensor,
    temperature: Tensor,
    last_rank: Tensor,
    top_p: Tensor | None,
    candidates: int,
) -> Tensor:
    """logits, noise [B, V]; the settings are [B, 1], and `last_rank` is top-k - 1, below `candidates`.

    Top-p applies to what top-k leaves. Tokens that tie with the last one kept are kept too.
    """
    best = logits.topk(candidates).values
    if top_p is not None:
        dropped = torch.arange(candidates, device=logits.device) > last_rank
        odds = (
            ((best - best[:, :1]) / temperature.clamp(min=1e-6)).masked_fill_(dropped, -torch.inf).softmax(-1)
        )
        nucleus = (odds.cumsum(-1) < top_p).sum(-1, keepdim=True)
        last_rank = torch.where(top_p < 1, torch.minimum(nucleus, last_rank), last_rank)
    # The Gumbel-max trick, scaled by the temperature so that 0 needs no case of its own.
    scores = torch.addcmul(logits, noise, temperature)
    return scores.masked_fill_(logits < best.gather(1, last_rank), -torch.inf).argmax(-1)
