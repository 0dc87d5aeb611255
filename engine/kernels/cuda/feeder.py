"""The word feeder's step in Triton. Each program takes one row."""

import torch
import triton.language as tl
from torch import Tensor

from ...interface.text_tokens import NEW_WORD, NOTHING, PAD
from . import jit


@jit
def _offered(offer: tl.tensor, used: tl.tensor, pair: tl.constexpr) -> tl.tensor:
    """The second of a pair, if the host has yet to learn that the last step used the first."""
    return tl.load(offer + 2 * pair + tl.load(used + pair) * tl.load(offer + 10))


@jit
def kernel(
    offers: tl.tensor,
    state: tl.tensor,
    rows: tl.tensor,
    wishes: tl.tensor,
    out: tl.tensor,
    MAX_PADDING: tl.constexpr,
    NOTHING: tl.constexpr,
    NEW_WORD: tl.constexpr,
    PAD: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    offer, counters, result = offers + row * 11, state + tl.load(rows + row) * 9, out + row * 5
    used = counters + 4
    spelling, token, length = _offered(offer, used, 0), _offered(offer, used, 1), _offered(offer, used, 2)
    hold, patience = tl.load(counters + 2), tl.load(counters + 3)

    advances = (hold <= 0) & ((tl.load(wishes + row) == NEW_WORD) | (patience <= 0))
    to_spell = tl.load(counters) + tl.where(advances, length, 0)
    to_preview = tl.load(counters + 1) + tl.where(advances, _offered(offer, used, 4), 0)
    hold = tl.where(advances, _offered(offer, used, 3), hold - 1)
    patience = tl.where(advances & (length > 0), MAX_PADDING, patience - 1)

    spells = to_spell > 0
    marks = spells & ((spelling & 1) == 1)
    previews = (marks == 0) & (to_preview > 0)
    spelled, previewed, advanced = spells.to(tl.int64), previews.to(tl.int64), advances.to(tl.int64)
    tl.debug_barrier()  # Every thread has read the state before one writes it.
    tl.store(counters, to_spell - spelled)
    tl.store(counters + 1, to_preview - previewed)
    tl.store(counters + 2, hold)
    tl.store(counters + 3, patience)
    tl.store(used, spelled)
    tl.store(used + 1, previewed)
    for pair in range(2, 5):
        tl.store(used + pair, advanced)
    tl.store(result, tl.where(spells, spelling >> 1, PAD))
    tl.store(result + 1, tl.where(marks, NEW_WORD, tl.where(previews, token, NOTHING)))
    tl.store(result + 2, spelled)
    tl.store(result + 3, previewed)
    tl.store(result + 4, advanced)


@torch.library.custom_op("voxtick::feed", mutates_args=("state", "out"))
def launch(
    offers: Tensor, state: Tensor, rows: Tensor, wishes: Tensor, out: Tensor, max_padding: int
) -> None:
    kernel[(len(rows),)](offers, state, rows, wishes, out, max_padding, NOTHING, NEW_WORD, PAD, num_warps=1)
