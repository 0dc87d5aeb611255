"""moshi-server's `step` contract, on top of the scheduler."""

import logging
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import ValidationError

from ..voices.errors import RequestError
from .config import explain
from .dsm.feeder import PAD
from .scheduler import Scheduler
from .slots import Flag, Pause, Sampling, SlotModel, Voice, Word

logger = logging.getLogger(__name__)

RESET, END_OF_TEXT, FREE = -1, -2, -3

Update = tuple[int, Sequence[int], Voice] | tuple[int, Sequence[int], Voice, Mapping[str, Any]]


class Service:
    def __init__(self, model: SlotModel, interleave: int, debug: bool = False) -> None:
        self.batch_size = model.slots
        self.errors: dict[int, str] = {}  # Why slots were ended in the last step.
        self._scheduler = Scheduler(model, interleave)
        self._debug = debug

    def step(
        self, updates: Iterable[Update], pcm_out: np.ndarray, flags_out: np.ndarray, code_out: np.ndarray
    ) -> None:
        """Apply the updates, then advance each slot by at most one step.

        pcm_out [slots, 1920] and code_out [slots, 33] are written where flags_out [slots] has HAS_PCM.
        """
        self.errors = {}
        for update in updates:
            self._update(update)
        tick = self._scheduler.tick()
        flags_out[:] = 0
        flags_out[list(tick.flags)] = list(tick.flags.values())
        flags_out[list(self.errors)] = Flag.IS_EOS
        pcm_out[tick.voiced] = tick.pcm
        if tick.codes is not None:
            code_out[tick.voiced] = 0
            code_out[tick.voiced, : tick.codes.shape[1]] = tick.codes
        if self._debug:
            logger.warning("step: %s", {slot: flags.name for slot, flags in tick.flags.items()})

    def _update(self, update: Update) -> None:
        slot = update[0] if isinstance(update, Sequence) and update else None
        if not isinstance(slot, int | np.integer) or not 0 <= slot < self.batch_size:
            logger.warning("ignoring an update that names no slot from 0 to %d", self.batch_size - 1)
            return
        slot = int(slot)
        try:
            self._apply(slot, *_parse(update))
        except RequestError as error:
            logger.warning("ending slot %d: %s", slot, error)
            self._scheduler.free(slot)
            self.errors[slot] = str(error)

    def _apply(self, slot: int, tokens: tuple[int, ...], voice: Voice, sampling: Sampling | None) -> None:
        if tokens[0] == RESET:
            self.errors.pop(slot, None)  # An earlier client's error must not end this one.
            self._scheduler.open(slot, voice, sampling or Sampling())
            tokens = tokens[1:]
        if not tokens or not self._scheduler.is_open(slot):
            return  # Words of a stream that has ended may still be on their way.
        if tokens == (FREE,):
            self._scheduler.free(slot)
        elif tokens == (END_OF_TEXT,):
            self._scheduler.end(slot)
        elif set(tokens) == {PAD}:
            self._scheduler.push(slot, Pause(len(tokens)))
        else:
            self._scheduler.push(slot, Word(tokens=tokens, add_bos=False))


def _parse(update: Sequence[Any]) -> tuple[tuple[int, ...], Voice, Sampling | None]:
    if len(update) not in (3, 4):
        raise RequestError("an update is (slot, tokens, voice) or (slot, tokens, voice, sampling)")
    try:
        tokens = tuple(map(operator.index, update[1]))
    except TypeError:
        raise RequestError("tokens must be a list of integers") from None
    if not tokens:
        raise RequestError("an update must have at least one token")
    if not isinstance(update[2], Voice):
        raise RequestError("a voice is a name, a numpy array or None")
    try:
        return tokens, update[2], Sampling.model_validate(update[3]) if len(update) == 4 else None
    except ValidationError as error:
        raise RequestError(explain(error)) from None
