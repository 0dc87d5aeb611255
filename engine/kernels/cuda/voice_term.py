"""The voice's part of cross-attention, in Triton.

Each program takes one row. All its heads share each read of the voice, which is read in place from the bank.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..voice_term import POSITIONS
from . import jit

CHANNELS_PER_BLOCK = 64
SMALLEST_PRODUCT = 16  # rows that `tl.dot` takes


@jit
def _frames(
    voice: tl.tensor, channels: tl.tensor, LENGTH: tl.constexpr, WIDTH: tl.constexpr, FRAMES: tl.constexpr
) -> tl.tensor:
    frames = tl.arange(0, FRAMES)[:, None]
    return tl.load(voice + frames * WIDTH + channels, (frames < LENGTH) & (channels < WIDTH), 0.0)


@jit
def _scores(
    products: tl.tensor,
    is_head: tl.tensor,
    voice: tl.tensor,
    LENGTH: tl.constexpr,
    WIDTH: tl.constexpr,
    FRAMES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    scores = tl.where(is_head, 0.0, tl.zeros((1, FRAMES), tl.float32))
    for first in range(0, WIDTH, BLOCK):
        channels = first + tl.arange(0, BLOCK)[None, :]
        queries = tl.load(products + channels, is_head & (channels < WIDTH), 0.0)
        frames = _frames(voice, channels, LENGTH, WIDTH, FRAMES)
        scores = tl.dot(queries, tl.trans(frames), scores, input_precision="ieee")
    return scores


@jit
def kernel(
    products: tl.tensor,
    bank: tl.tensor,
    voices: tl.tensor,
    out: tl.tensor,
    HEADS: tl.constexpr,
    ENTRIES: tl.constexpr,
    LENGTH: tl.constexpr,
    WIDTH: tl.constexpr,
    POSITIONS: tl.constexpr,
    HEAD_LANES: tl.constexpr,
    FRAMES: tl.constexpr,
    REST: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, heads = tl.program_id(0), tl.arange(0, HEAD_LANES)[:, None]
    is_head = heads < HEADS
    given, result = products + (row * HEADS + heads) * ENTRIES, out + (row * HEADS + heads) * ENTRIES
    first_row, second_row = tl.load(voices + 2 * row), tl.load(voices + 2 * row + 1)
    first_voice, second_voice = bank + first_row * LENGTH * WIDTH, bank + second_row * LENGTH * WIDTH
    alone = first_row == second_row  # Then the voice is read once.

    # The scores come in three parts: the two places that a voice may fill, and the rest.
    first = _scores(given, is_head, first_voice, LENGTH, WIDTH, FRAMES, BLOCK)
    second = first
    if not alone:
        second = _scores(given, is_head, second_voice, LENGTH, WIDTH, FRAMES, BLOCK)
    frames, others = tl.arange(0, FRAMES)[None, :], 2 * LENGTH + tl.arange(0, REST)[None, :]
    is_frame = is_head & (frames < LENGTH)
    first += tl.load(given + WIDTH + frames, is_frame, 0.0).to(tl.float32)
    second += tl.load(given + WIDTH + LENGTH + frames, is_frame, 0.0).to(tl.float32)
    rest = tl.load(given + WIDTH + others, is_head & (others < POSITIONS), 0.0).to(tl.float32)
    first = tl.where(frames < LENGTH, first, -float("inf"))
    second = tl.where(frames < LENGTH, second, -float("inf"))
    rest = tl.where(others < POSITIONS, rest, -float("inf"))

    most = tl.maximum(tl.max(tl.maximum(first, second), 1), tl.max(rest, 1))[:, None]
    first, second, rest = tl.exp(first - most), tl.exp(second - most), tl.exp(rest - most)
    scale = 1 / (tl.sum(first + second, 1) + tl.sum(rest, 1))[:, None]  # pyright: ignore[reportArgumentType]
    first, second = first * scale, second * scale
    tl.store(result + WIDTH + frames, first, is_frame)
    tl.store(result + WIDTH + LENGTH + frames, second, is_frame)
    tl.store(result + WIDTH + others, rest * scale, is_head & (WIDTH + others < ENTRIES))

    first_weights = tl.where(alone, first + second, first).to(bank.dtype.element_ty)  # pyright: ignore[reportAttributeAccessIssue]
    second_weights = second.to(bank.dtype.element_ty)  # pyright: ignore[reportAttributeAccessIssue]
    for start in range(0, WIDTH, BLOCK):
        channels = start + tl.arange(0, BLOCK)[None, :]
        pooled = tl.dot(
            first_weights, _frames(first_voice, channels, LENGTH, WIDTH, FRAMES), input_precision="ieee"
        )
        if not alone:
            second_frames = _frames(second_voice, channels, LENGTH, WIDTH, FRAMES)
            pooled = tl.dot(second_weights, second_frames, pooled, input_precision="ieee")
        tl.store(result + channels, pooled, is_head & (channels < WIDTH))


@torch.library.custom_op("voxtick::voice_term", mutates_args=("out",))
def launch(products: Tensor, bank: Tensor, voices: Tensor, out: Tensor, heads: int) -> None:
    _, length, width = bank.shape
    entries = products.shape[1] // heads
    blocks = map(triton.next_power_of_2, (max(heads, SMALLEST_PRODUCT), length, entries - width - 2 * length))
    kernel[(len(products),)](
        *(products, bank, voices, out, heads, entries, length, width, POSITIONS, *blocks, CHANNELS_PER_BLOCK),
        num_warps=8,
        num_stages=2,  # Three would not fit the shared memory of smaller cards in float32.
    )
