"""moshi-server's `step` contract, on top of the scheduler."""

import logging
import operator
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import ValidationError

from ...common.errors import RequestError, SetupError, first_line
from ...voices.formats import Prepared
from ...voices.library import work_for
from ..interface.config import Config, explain
from ..interface.slots import Flag, Pause, Phase, Sampling, Tick, Word, by_speaker
from ..interface.text_tokens import PAD
from ..interface.voices import open_library
from ..models.kyutai.family import KYUTAI
from ..models.registry import FAMILIES
from .scheduler import Scheduler

if TYPE_CHECKING:
    from ..models.kyutai.model import KyutaiModel

logger = logging.getLogger(__name__)

# moshi-server calls `step` in a loop. Spinning would burn a core, and keep the GIL from a voice's thread.
IDLE_SECONDS = 0.002
ABANDONED_SECONDS = 2.0  # without words, after which a slot gives up its pages if others need them
RESET, END_OF_TEXT, FREE = -1, -2, -3

Voice = str | list[str] | np.ndarray | None  # a name, two for a dialogue, an embedding, or the default
Update = tuple[int, Sequence[int], Voice] | tuple[int, Sequence[int], Voice, Mapping[str, Any]]


def check_model(config: Config) -> None:
    """A built-in model's name would otherwise be reported as a folder that does not exist."""
    if family := FAMILIES.built_in(str(config.hf_repo)):
        raise SetupError(
            f"init runs only Kyutai's model, because step takes its tokens. For {family.name}, "
            f"run voxtick serve --model {family.name}"
        )


@dataclass
class _Opening:
    """A stream whose voice is being downloaded or encoded."""

    voices: list[Future[Prepared]]
    sampling: Sampling
    words: list[tuple[int, ...]] = field(default_factory=list)


class Service:
    def __init__(self, model: "KyutaiModel") -> None:
        self.batch_size = model.slots
        self.errors: dict[int, str] = {}  # Why slots were ended in the last step.
        self._model, self._scheduler = model, Scheduler(model)
        self._debug = model.config.debug
        self._library = open_library(
            KYUTAI, model.config, model.info.voices, model.encode, may_be_empty=False
        )
        self._opening: dict[int, _Opening] = {}
        self._untold: dict[int, deque[Flag]] = {}  # of steps that were taken in one pass
        self._hungry_since: dict[int, float] = {}

    def step(
        self, updates: Iterable[Update], pcm_out: np.ndarray, flags_out: np.ndarray, code_out: np.ndarray
    ) -> None:
        """Apply the updates, then advance each slot by at most one step.

        pcm_out [slots, 1920] and code_out [slots, 33] are written where flags_out [slots] has HAS_PCM.
        """
        self.errors, updates = {}, list(updates)
        for update in updates:
            self._update(update)
        for slot in list(self._opening):
            with self._guarding(slot):
                self._open_if_ready(slot)
        if self._untold:
            tick = self._tell()
        elif (tick := self._tick()).seconds is None and not updates:
            time.sleep(IDLE_SECONDS)
        self.errors |= {slot: str(error) for slot, error in tick.failures.items()}
        flags_out[:] = 0
        flags_out[list(tick.flags)] = list(tick.flags.values())
        flags_out[list(self.errors)] = Flag.IS_EOS
        pcm_out[tick.voiced] = tick.pcm
        if tick.codes is not None:
            code_out[tick.voiced] = 0
            code_out[tick.voiced, : tick.codes.shape[1]] = tick.codes
        if self._debug:
            logger.warning("step: %s", {slot: flags.name for slot, flags in tick.flags.items()})

    def _tick(self) -> Tick:
        now = time.monotonic()
        # moshi-server does not say when a client has left, so such a slot must be able to go on.
        if self._hungry_since and self._model.lacks_pages:
            for slot, since in self._hungry_since.items():
                if now - since >= ABANDONED_SECONDS and self._is_hungry(slot) and self._model.park(slot):
                    break  # The copy holds up the tick, so it is one at a time.
        tick = self._scheduler.tick()
        hungry = [slot for slot, flags in tick.flags.items() if flags is Flag.MISSING_WORDS]
        self._hungry_since = {slot: self._hungry_since.get(slot, now) for slot in hungry}
        for slot, earlier in tick.earlier_flags.items():
            if earlier:
                self._untold[slot] = deque([*earlier[1:], tick.flags[slot]])
                tick.flags[slot] = earlier[0]
        return tick

    def _tell(self) -> Tick:
        """The host counts steps by their flags, so it gets one in each call. That takes no tick."""
        flags = {slot: Flag.MISSING_WORDS for slot in self._hungry_since if self._is_hungry(slot)}
        flags |= {slot: untold.popleft() for slot, untold in self._untold.items()}
        self._untold = {slot: untold for slot, untold in self._untold.items() if untold}
        return Tick(flags)

    def _is_hungry(self, slot: int) -> bool:
        return self._model.phase(slot) is Phase.NEEDS_WORDS

    def _update(self, update: Update) -> None:
        slot = update[0] if isinstance(update, Sequence) and update else None
        if not isinstance(slot, int | np.integer) or not 0 <= slot < self.batch_size:
            logger.warning("ignoring an update that names no slot from 0 to %d", self.batch_size - 1)
            return
        with self._guarding(int(slot)):
            self._apply(int(slot), *_parse(update))

    @contextmanager
    def _guarding(self, slot: int) -> Iterator[None]:
        try:
            yield
        except RequestError as error:
            logger.warning("ending slot %d: %s", slot, error)
            self._free(slot)
            self.errors[slot] = str(error)

    def _apply(self, slot: int, tokens: tuple[int, ...], voice: Voice, sampling: Sampling | None) -> None:
        if tokens[0] == RESET:
            self.errors.pop(slot, None)  # An earlier client's error must not end this one.
            self._free(slot)
            self._open(slot, voice, sampling or Sampling())
            tokens = tokens[1:]
        if tokens == (FREE,):
            self._free(slot)
        elif tokens and slot in self._opening:
            self._opening[slot].words.append(tokens)
        elif tokens and self._scheduler.is_open(slot):  # Words of a stream that has ended may still come.
            self._push(slot, tokens)

    def _open(self, slot: int, voice: Voice, sampling: Sampling) -> None:
        library = self._library
        if isinstance(voice, np.ndarray):
            self._scheduler.open(slot, (library.format.inline(voice),), sampling)
            return
        entries = list(
            map(library.find, voice if isinstance(voice, list) else [library.or_default(voice)[0]])
        )
        self._opening[slot] = opening = _Opening(list(map(library.request, entries)), sampling)
        # A local embedding takes a millisecond, and the host expects its stream to start in this step.
        if all(work_for(entry) == "reading" for entry in entries):
            wait(opening.voices)
        self._open_if_ready(slot)

    def _open_if_ready(self, slot: int) -> None:
        if not all(voice.done() for voice in self._opening[slot].voices):
            return
        opening = self._opening.pop(slot)
        try:
            voices = [voice.result() for voice in opening.voices]
        except RuntimeError as error:  # torch's, such as a lack of memory
            raise RequestError(f"cannot prepare the voice: {first_line(error)}") from error
        self._scheduler.open(slot, by_speaker(voices), opening.sampling)
        for tokens in opening.words:
            self._push(slot, tokens)

    def _push(self, slot: int, tokens: tuple[int, ...]) -> None:
        if tokens == (END_OF_TEXT,):
            self._scheduler.end(slot)
        elif set(tokens) == {PAD}:
            self._scheduler.push(slot, Pause(len(tokens)))
        else:
            self._scheduler.push(slot, Word(tokens=tokens, speaker=None))

    def _free(self, slot: int) -> None:
        for of_slot in (self._opening, self._untold, self._hungry_since):
            of_slot.pop(slot, None)
        self._scheduler.free(slot)


def _parse(update: Sequence[Any]) -> tuple[tuple[int, ...], Voice, Sampling | None]:
    if len(update) not in (3, 4):
        raise RequestError("an update is (slot, tokens, voice) or (slot, tokens, voice, sampling)")
    try:
        tokens = tuple(map(operator.index, update[1]))
    except TypeError:
        raise RequestError("tokens must be a list of integers") from None
    if not tokens:
        raise RequestError("an update must have at least one token")
    is_pair = isinstance(update[2], list) and [type(name) for name in update[2]] == [str, str]
    if not (is_pair or isinstance(update[2], str | np.ndarray | None)):
        raise RequestError("a voice is a name, a list of two names, a numpy array or None")
    try:
        return tokens, update[2], Sampling.model_validate(update[3]) if len(update) == 4 else None
    except ValidationError as error:
        raise RequestError(explain(error)) from None
