"""Classifier-free guidance: a summed condition in a distilled model, otherwise a second lane per slot."""

from typing import Any

import torch
from torch import Tensor

from .....common.errors import RequestError, SetupError


class GuidanceTable:
    def __init__(self, lm: Any, default: float) -> None:
        conditioners = lm.condition_provider.conditioners if lm.condition_provider else {}
        levels = list(conditioners["cfg"].tokenizer.possible_values) if "cfg" in conditioners else []
        self._levels = [float(level) for level in levels]
        self.lanes = 1 if levels or default == 1 else 2

        # A row per distilled level, or else the conditioned lane's row and the unconditioned lane's.
        choices = [{"control": "ok", "cfg": level} for level in levels] or [{"control": "ok"}, {}]
        self.table: Tensor = torch.zeros(len(choices), lm.dim)
        for name in lm.fuser.fuse2cond["sum"] if lm.fuser else ():
            prepared = conditioners[name].prepare([choice.get(name) for choice in choices])
            self.table += conditioners[name](prepared).condition[:, 0]
        try:
            self.conditions(default)
        except RequestError as error:
            raise SetupError(f"bad config: cfg_coef: {error}") from None

    def conditions(self, strength: float) -> list[int]:
        """The row of `table` for each lane."""
        if self._levels:
            if strength not in self._levels:
                levels = ", ".join(map(str, self._levels))
                raise RequestError(f"this model's guidance is one of {levels}, not {strength}")
            return [self._levels.index(strength)]
        if self.lanes == 1 and strength != 1:
            raise RequestError("guidance is off, because this engine was started with cfg_coef = 1")
        return list(range(self.lanes))
