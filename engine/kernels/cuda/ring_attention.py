"""Attention over a ring. Each program takes one head of one step, and reads only its row's keys."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..ring_attention import PAGE_STEPS
from . import jit

KEYS_PER_BLOCK = 64


@jit
def _rotated(vector: tl.tensor, turns: tl.tensor, lanes: tl.tensor, inside: tl.tensor) -> tl.tensor:
    own = tl.load(vector + lanes, inside, 0.0).to(tl.float32)
    partner = tl.load(vector + (lanes ^ 1), inside, 0.0).to(tl.float32)
    cosine = tl.load(turns + (lanes & -2), inside, 0.0)
    sine = tl.load(turns + (lanes | 1), inside, 0.0)
    return own * cosine + partner * tl.where((lanes & 1) == 1, sine, -sine)


@jit
def _cell(table: tl.tensor, position: tl.tensor, CONTEXT: tl.constexpr, PAGE: tl.constexpr) -> tl.tensor:
    return tl.load(table + position % CONTEXT // PAGE) * PAGE + position % CONTEXT % PAGE


@jit
def kernel(
    qkv: tl.tensor,
    pool: tl.tensor,
    table: tl.tensor,
    positions: tl.tensor,
    turns: tl.tensor,
    runs: tl.tensor,
    out: tl.tensor,
    RUN_STRIDE: tl.constexpr,  # 0 if there are no runs
    STEPS: tl.constexpr,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    CONTEXT: tl.constexpr,
    RING_PAGES: tl.constexpr,
    PAGE: tl.constexpr,
    LANES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    index, head = tl.program_id(0), tl.program_id(1)
    row, step = index // STEPS, index % STEPS
    DIM: tl.constexpr = HEADS * SIZE
    lanes = tl.arange(0, LANES)
    inside = lanes < SIZE
    qkv += head * SIZE
    pool += head * SIZE
    table += row * RING_PAGES
    start = tl.load(positions + row * STEPS).to(tl.int32)

    own = qkv + index * 3 * DIM
    query = _rotated(own, turns + index * SIZE, lanes, inside) * SIZE**-0.5
    value = tl.load(own + 2 * DIM + lanes, inside, 0.0)
    key = _rotated(own + DIM, turns + index * SIZE, lanes, inside).to(value.dtype)
    target = pool + _cell(table, start + step, CONTEXT, PAGE) * 2 * DIM + lanes
    tl.store(target, key, inside)
    tl.store(target + DIM, value, inside)

    if RUN_STRIDE > 0:
        # The programs of the run's earlier steps may not have stored them yet, so this one stores the same
        # values too. It then reads them from the ring, and sums in the order that single steps would.
        for back in range(1, tl.load(runs + row).to(tl.int32) + 1):
            before = index - back * RUN_STRIDE
            its_cell = pool + _cell(table, start - back, CONTEXT, PAGE) * 2 * DIM + lanes
            its_key = _rotated(qkv + (before * 3 + 1) * DIM, turns + before * SIZE, lanes, inside)
            tl.store(its_cell, its_key, inside)
            tl.store(its_cell + DIM, tl.load(qkv + (before * 3 + 2) * DIM + lanes, inside, 0.0), inside)
        tl.debug_barrier()

    # A running softmax. New steps are read from `qkv`, since other programs may not have stored them yet.
    most = tl.sum(query * key.to(tl.float32))
    odds_sum = tl.full((), 1.0, tl.float32)
    mixed = value.to(tl.float32)
    for earlier in tl.static_range(STEPS - 1):  # pyright: ignore[reportGeneralTypeIssues]
        other = row * STEPS + earlier
        new_key = _rotated(qkv + (other * 3 + 1) * DIM, turns + other * SIZE, lanes, inside)
        new_value = tl.load(qkv + (other * 3 + 2) * DIM + lanes, inside, 0.0).to(tl.float32)
        score = tl.where(earlier < step, tl.sum(query * new_key), -float("inf"))
        highest = tl.maximum(most, score)
        mixed = mixed * tl.exp(most - highest) + tl.exp(score - highest) * new_value
        odds_sum = odds_sum * tl.exp(most - highest) + tl.exp(score - highest)
        most = highest

    for first in range(tl.maximum(0, start + STEPS - CONTEXT), start, BLOCK):
        past = first + tl.arange(0, BLOCK)
        known = past < start
        cells = past % CONTEXT
        offsets = (tl.load(table + cells // PAGE, known, 0) * PAGE + cells % PAGE) * 2 * DIM
        sources, mask = pool + offsets[:, None] + lanes[None, :], known[:, None] & inside[None, :]
        keys = tl.load(sources, mask, 0.0).to(tl.float32)
        values = tl.load(sources + DIM, mask, 0.0).to(tl.float32)
        scores = tl.where(known, tl.sum(keys * query[None, :], 1), -float("inf"))
        peak = tl.maximum(most, tl.max(scores))
        odds, shrink = tl.exp(scores - peak), tl.exp(most - peak)
        mixed = mixed * shrink + tl.sum(odds[:, None] * values, 0)
        odds_sum = odds_sum * shrink + tl.sum(odds)
        most = peak
    tl.store(out + index * DIM + head * SIZE + lanes, mixed / odds_sum, inside)


@torch.library.custom_op("voxtick::ring_attention", mutates_args=("pool", "out"))
def launch(
    qkv: Tensor,
    pool: Tensor,
    table: Tensor,
    positions: Tensor,
    turns: Tensor,
    earlier: Tensor | None,
    out: Tensor,
    context: int,
    lanes: int,
) -> None:
    heads, size = pool.shape[-2:]
    runs, run_stride = (positions, 0) if earlier is None else (earlier, lanes)
    kernel[len(qkv), heads](
        *(
            qkv,
            pool,
            table,
            positions,
            turns,
            runs,
            out,
            run_stride,
            positions.shape[1],
            heads,
            size,
            context,
        ),
        *(table.shape[1], PAGE_STEPS, triton.next_power_of_2(size), KEYS_PER_BLOCK),
    )
