"""The depth model's attention. Each program takes one head of one row, whose keys fit in a block."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import jit


@jit(do_not_specialize=["step"])
def kernel(
    qkv: tl.tensor,
    cache: tl.tensor,
    out: tl.tensor,
    step: tl.tensor,
    STEPS: tl.constexpr,
    HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    LANES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, head = tl.program_id(0), tl.program_id(1)
    DIM: tl.constexpr = HEADS * SIZE
    lanes, past = tl.arange(0, LANES), tl.arange(0, BLOCK)
    inside = lanes < SIZE
    own = qkv + row * 3 * DIM + head * SIZE + lanes
    query = tl.load(own, inside, 0.0).to(tl.float32) * SIZE**-0.5
    key, value = tl.load(own + DIM, inside, 0.0), tl.load(own + 2 * DIM, inside, 0.0)

    cache += row * STEPS * 2 * DIM + head * SIZE
    tl.store(cache + step * 2 * DIM + lanes, key, inside)
    tl.store(cache + step * 2 * DIM + DIM + lanes, value, inside)
    sources = cache + past[:, None] * 2 * DIM + lanes[None, :]
    stored = (past < step)[:, None] & inside[None, :]
    newest = (past == step)[:, None]
    keys = tl.where(newest, key[None, :].to(tl.float32), tl.load(sources, stored, 0.0).to(tl.float32))
    values = tl.where(
        newest, value[None, :].to(tl.float32), tl.load(sources + DIM, stored, 0.0).to(tl.float32)
    )

    scores = tl.where(past <= step, tl.sum(keys * query[None, :], 1), -float("inf"))
    odds = tl.exp(scores - tl.max(scores))
    tl.store(out + row * DIM + head * SIZE + lanes, tl.sum(odds[:, None] * values, 0) / tl.sum(odds), inside)  # pyright: ignore[reportOperatorIssue]


@torch.library.custom_op("voxtick::depth_attention", mutates_args=("cache", "out"))
def launch(qkv: Tensor, cache: Tensor, out: Tensor, step: int) -> None:
    rows, steps, _, heads, size = cache.shape
    blocks = triton.next_power_of_2(size), triton.next_power_of_2(steps)
    kernel[rows, heads](qkv, cache, out, step, steps, heads, size, *blocks, num_warps=2)
