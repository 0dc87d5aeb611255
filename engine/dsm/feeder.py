"""The device's half of the word feeder. The model only chooses when the next word starts."""

import torch
from torch import Tensor

from ..transfer import write
from .script import NEW_WORD, NOTHING, PAD, Pacing

OFFERED = 5  # pairs in an offer: spelling, preview, and an entry's length, hold and preview length
COUNTERS = 4  # steps left to spell, tokens left to preview, hold, and patience: steps until a word must start
REPORTED = 3  # spelled, previewed, advanced


class Feeder:
    def __init__(self, pacing: Pacing, slots: int, rows: int, device: torch.device) -> None:
        self._pacing = pacing
        # The counters, then whether the last step used the first of each pair.
        self._state = torch.zeros(slots + 1, COUNTERS + OFFERED, dtype=torch.long, device=device)
        self._offers = torch.zeros(rows, 2 * OFFERED + 1, dtype=torch.long, device=device)

    def assign(self, slot: int, delay: int) -> None:
        wait = delay + self._pacing.initial_padding
        write(self._state[slot], [0, 0, wait, wait] + [0] * OFFERED)

    def receive(self, offers: list[tuple[int, ...]]) -> None:
        write(self._offers[: len(offers)], offers)

    def step(self, rows: Tensor, wants_word: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the two text streams' tokens [B, 2], and the report for `Script.take` [B, REPORTED]."""
        counters, used = self._state[rows].split([COUNTERS, OFFERED], 1)
        pairs, is_behind = self._offers[: len(rows)].split([2 * OFFERED, 1], 1)
        offered = pairs.unflatten(1, (OFFERED, 2)).gather(2, (used * is_behind)[..., None])
        spelling, token, length, next_hold, ahead = offered[..., 0].unbind(1)
        to_spell, to_preview, hold, patience = counters.unbind(1)

        advances = (hold <= 0) & (wants_word | (patience <= 0))
        starts_word = advances & (length > 0)
        to_spell, to_preview = to_spell + advances * length, to_preview + advances * ahead
        hold = torch.where(advances, next_hold, hold - 1)
        patience = (patience - 1).masked_fill_(starts_word, self._pacing.max_padding)

        spells = to_spell > 0
        marks = spells & (spelling % 2 == 1)
        previews = ~marks & (to_preview > 0)
        main = (spelling // 2).masked_fill_(~spells, PAD)
        second = token.masked_fill(~previews, NOTHING).masked_fill_(marks, NEW_WORD)

        used = torch.stack([spells, previews, advances, advances, advances], 1).long()
        counters = torch.stack([to_spell - used[:, 0], to_preview - used[:, 1], hold, patience], 1)
        self._state.index_copy_(0, rows, torch.cat([counters, used], 1))
        return torch.stack([main, second], 1), used[:, :REPORTED]
