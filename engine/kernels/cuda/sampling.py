"""Sampling in Triton. Each program takes one row, with all its logits in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import jit


@jit
def scramble(x: tl.tensor) -> tl.tensor:
    x = (x ^ (x >> 16)) * 0x7FEB352D
    return (x ^ (x >> 15)) * 0x846CA68B


@jit
def _cut_for(ranks: tl.tensor, weights: tl.tensor, enough: tl.tensor) -> tl.tensor:
    """The highest cut at which the tokens from there up weigh `enough`, found bit by bit, with no sort."""
    cut = tl.zeros((), tl.uint32)
    bit = tl.full((), 1 << 31, tl.uint32)
    while bit != 0:
        weight = tl.sum(tl.where(ranks >= (cut | bit), weights, 0.0))
        cut = tl.where(weight >= enough, cut | bit, cut)
        bit = tl.where(weight == enough, bit ^ bit, bit >> 1)
    return cut


@jit(do_not_specialize=["index", "stream"])
def kernel(
    given: tl.tensor,
    settings: tl.tensor,
    keys: tl.tensor,
    recent: tl.tensor,
    out: tl.tensor,
    index: tl.tensor,
    stream: tl.tensor,
    LANES: tl.constexpr,
    COUNT: tl.constexpr,
    WINDOW: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, tokens = tl.program_id(0), tl.arange(0, BLOCK)
    inside = tokens < COUNT
    settings += row * 5
    temperature, top_k, top_p = tl.load(settings), tl.load(settings + 1), tl.load(settings + 2)
    penalty = tl.load(settings + 3)

    given += row * LANES * COUNT
    logits = tl.load(given + tokens, inside, 0.0).to(tl.float32)
    if LANES == 2:
        unconditioned = tl.load(given + COUNT + tokens, inside, 0.0).to(tl.float32)
        logits += (logits - unconditioned) * (tl.load(settings + 4) - 1)
    if penalty != 1:
        seen = tokens < 0
        for age in range(WINDOW):
            seen |= tokens == tl.load(recent + (index * tl.num_programs(0) + row) * WINDOW + age)
        logits = tl.where(seen, tl.where(logits > 0, logits / penalty, logits * penalty), logits)
    logits = tl.where(inside, logits, -float("inf"))

    bits = logits.to(tl.uint32, bitcast=True)
    ranks = tl.where(logits < 0, bits ^ 0xFFFFFFFF, bits | 0x80000000)  # integers that sort as the logits do
    kept = inside & (ranks >= _cut_for(ranks, inside.to(tl.float32), top_k))
    if top_p < 1:
        odds = tl.where(kept, tl.exp((logits - tl.max(logits)) / tl.maximum(temperature, 1e-6)), 0.0)
        kept &= ranks >= _cut_for(ranks, odds, top_p * tl.sum(odds))

    key = scramble(tl.load(keys + row).to(tl.uint32, bitcast=True) + stream.to(tl.uint32))
    noise = scramble(key ^ scramble(tokens.to(tl.uint32))).to(tl.int32, bitcast=True) >> 9
    uniform = noise.to(tl.float32) * 2.0**-23 + (0.5 + 2.0**-24)
    scores = tl.where(kept, logits - temperature * tl.log(-tl.log(uniform)), -float("inf"))
    tl.store(out + row, tl.minimum(tl.argmax(scores, 0), COUNT - 1))  # in range even if no logit is a number


@torch.library.custom_op("voxtick::sample", mutates_args=("out",))
def launch(
    logits: Tensor, settings: Tensor, keys: Tensor, recent: Tensor, out: Tensor, index: int, stream: int
) -> None:
    rows, lanes, count = logits.shape
    block = triton.next_power_of_2(count)
    kernel[(rows,)](
        *(logits, settings, keys, recent, out, index, stream, lanes, count, recent.shape[2], block),
        num_warps=min(16, max(4, block // 512)),
    )
