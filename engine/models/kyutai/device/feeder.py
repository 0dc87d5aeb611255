"""The device's half of the word feeder. The model only chooses when the next word starts."""

import torch
from torch import Tensor

from ....kernels.feeder import COUNTERS, OFFERED, REPORTED
from ....runtime.placement import Placement
from ....runtime.transfer import write
from ..host.script import Pacing, WordScript


class Feeder:
    def __init__(self, pacing: Pacing, slots: int, rows: int, place: Placement) -> None:
        self._pacing, self._place = pacing, place
        self._state = torch.zeros(slots + 1, COUNTERS + OFFERED, dtype=torch.long, device=place.device)
        self._offers = torch.zeros(rows, 2 * OFFERED + 1, dtype=torch.long, device=place.device)

    def assign(self, slot: int, script: WordScript) -> None:
        """Copies the script's state to the device. Every step that it offered must have been reported."""
        write(self._state[slot], script.counters + [0] * OFFERED)

    def receive(self, offers: list[tuple[int, ...]]) -> None:
        write(self._offers[: len(offers)], offers)

    def step(self, rows: Tensor, wishes: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the two text streams' tokens [B, 2], and the report for `WordScript.take` [B, REPORTED]."""
        offers, most = self._offers[: len(rows)], self._pacing.max_padding
        fed = self._place.kernels.feed(offers, self._state, rows, wishes, most)
        return fed[:, :-REPORTED], fed[:, -REPORTED:]
