"""The device's view of a tick's guessed steps, which come after its plain rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ....runtime.transfer import write
from ..host.script import TextTokens

PLAIN_ROW = (-1, 0, 0, 0, 0)


class Leads(NamedTuple):
    """Each tensor has one entry for each row. A run is the rows that hold one stream's guessed steps."""

    steps: Tensor  # -1 in a plain row
    earlier: Tensor  # how many rows of its run come before it
    targets: Tensor  # Only a run's last row may write to its slot, and the others write to the scratch slot.
    texts_before: Tensor  # [B, 2]


class LeadRows:
    def __init__(self, slots: int, rows: int, device: torch.device) -> None:
        # A graph must serve any tick, so it reads these columns even when no step is guessed.
        self.fixed_shapes = False
        self._scratch = slots
        self._in_use = False
        self._plain = np.tile(np.array(PLAIN_ROW)[:, None], rows)
        self._columns = torch.tensor(self._plain, device=device)

    def receive(self, first_row: int, runs: Iterable[tuple[int, list[TextTokens]]]) -> None:
        """Each run is given as the number of its first step, and the text tokens before each step."""
        rows = [
            (step + index, index, self._scratch * (index < len(texts) - 1), *text)
            for step, texts in runs
            for index, text in enumerate(texts)
        ]
        if rows or self._in_use:
            columns = self._plain.copy()
            columns[:, first_row : first_row + len(rows)] = np.reshape(rows, (-1, len(PLAIN_ROW))).T
            write(self._columns, columns)
        self._in_use = bool(rows)

    def select(self, rows: Tensor) -> Leads | None:
        if not (self._in_use or self.fixed_shapes):
            return None
        columns = self._columns[:, : len(rows)]
        targets = torch.maximum(rows, columns[2])  # The scratch slot has the highest number.
        return Leads(columns[0], columns[1], targets, columns[3:].T)
