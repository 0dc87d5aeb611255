"""A program takes a block of one row's steps and channels.

A block is at least as long as the windows reach, so only a row's first block needs the slot's past, and that
block alone replaces it.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import jit

LEAST_STEPS_PER_BLOCK = 16
VALUES_PER_BLOCK = 2048


@jit
def _inputs(
    x: tl.tensor,
    past_end: tl.tensor,
    times: tl.tensor,
    inside: tl.tensor,
    CHANNELS: tl.constexpr,
    ELU: tl.constexpr,
) -> tl.tensor:
    """Times below 0 are those of earlier calls."""
    new = tl.load(x + times * CHANNELS, inside & (times >= 0), 0.0).to(tl.float32)
    if ELU:
        new = tl.where(new > 0, new, tl.exp(new) - 1)
    return new + tl.load(past_end + times * CHANNELS, inside & (times < 0), 0.0).to(tl.float32)


@jit(do_not_specialize=["steps"])
def kernel(
    x: tl.tensor,
    past: tl.tensor,
    slots: tl.tensor,
    out: tl.tensor,
    steps: tl.tensor,
    SLOT_STRIDE: tl.constexpr,
    CHANNELS: tl.constexpr,
    TAPS: tl.constexpr,
    DILATION: tl.constexpr,
    ELU: tl.constexpr,
    STEP_BLOCK: tl.constexpr,
    CHANNEL_BLOCK: tl.constexpr,
) -> None:
    REACH: tl.constexpr = (TAPS - 1) * DILATION
    blocks = (steps + STEP_BLOCK - 1) // STEP_BLOCK
    row, block = (tl.program_id(0) // blocks).to(tl.int64), tl.program_id(0) % blocks
    times = block * STEP_BLOCK + tl.arange(0, STEP_BLOCK)[:, None]
    channels = tl.program_id(1) * CHANNEL_BLOCK + tl.arange(0, CHANNEL_BLOCK)[None, :]
    signal = x + row * steps * CHANNELS + channels
    past_end = past + tl.load(slots + row) * SLOT_STRIDE + REACH * CHANNELS + channels

    inside = (times < steps) & (channels < CHANNELS)
    windows = out + (row * steps + times) * TAPS * CHANNELS + channels
    for tap in range(TAPS):
        values = _inputs(signal, past_end, times + tap * DILATION - REACH, inside, CHANNELS, ELU)
        tl.store(windows + tap * CHANNELS, values, inside)

    kept = (times < REACH) & (channels < CHANNELS)
    latest = _inputs(signal, past_end, times + steps - REACH, kept, CHANNELS, ELU)
    tl.debug_barrier()  # Every thread has read the past before any replaces it.
    tl.store(past_end + (times - REACH) * CHANNELS, latest, kept)


@torch.library.custom_op("voxtick::sliding_windows", mutates_args=("past", "out"))
def launch(x: Tensor, past: Tensor, slots: Tensor, out: Tensor, dilation: int, elu: bool) -> None:
    rows, steps, taps, channels = out.shape
    least_steps = max(LEAST_STEPS_PER_BLOCK, triton.next_power_of_2(past.shape[1]))
    channel_block = min(triton.next_power_of_2(channels), max(8, VALUES_PER_BLOCK // least_steps))
    step_block = max(least_steps, VALUES_PER_BLOCK // channel_block)
    kernel[rows * triton.cdiv(steps, step_block), triton.cdiv(channels, channel_block)](
        x, past, slots, out, steps, past.stride(0), channels, taps, dilation, elu, step_block, channel_block
    )
