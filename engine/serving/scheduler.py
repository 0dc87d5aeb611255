"""Decides which slots a tick runs, by when each listener would run out of audio. It holds no tensors."""

import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .pace import Pace
from .slots import Entry, Flag, Phase, Sampling, SlotModel, Tick, Voices

DELIVERY_SECONDS = 0.02  # allowed for a frame to reach its listener
# With this much in hand, a listener gives way to starting streams and to background work.
COMFORTABLE_SECONDS = 1.0


class _Launched(NamedTuple):
    slots: list[int]
    voiced: int
    at: float
    results: Callable[[], Tick]


class Scheduler:
    """Streams that are about to run dry go first, then starting streams, then those with the least lead.

    While no listener is about to run dry, starting streams get ticks to themselves, which are several times
    cheaper. Background streams get the rows and the time that are left.
    """

    def __init__(
        self, model: SlotModel, overlap: bool = False, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """With `overlap`, each call launches a tick and returns the results of the one before."""
        self._model = model
        self._overlap = overlap
        self._clock = clock
        self._frame_seconds = model.info.framing.seconds
        self.pace = Pace(model.time_tick, model.max_rows, self._frame_seconds)
        self._runs_dry_at: dict[int, float] = {}  # for every open slot. Until it speaks, when it was opened.
        self._in_phase: dict[Phase, set[int]] = {phase: set() for phase in Phase}  # without the held
        self._changed: set[int] = set()  # Their phase must be asked for again.
        self._held: set[int] = set()
        self._background: set[int] = set()
        self._unheard: set[int] = set()
        self._launched: _Launched | None = None
        self._busy_until = self._last_collected = -math.inf

    @property
    def capacity(self) -> int:
        """How many live streams can play at once without a gap."""
        model, live = self._model, len(self._runs_dry_at) - len(self._background)
        return max(1, min(self.pace.capacity(model.slots), model.most_streams, live + model.room))

    @property
    def busy(self) -> bool:
        """A tick has just run or is under way, so the next call may have work."""
        return bool(self._changed)

    @property
    def computing(self) -> bool:
        """A slot may become ready without further input."""
        return bool(self._in_phase[Phase.COMPUTING])

    def is_open(self, slot: int) -> bool:
        return slot in self._runs_dry_at

    def open(self, slot: int, voices: Voices, sampling: Sampling, background: bool = False) -> object:
        self.free(slot)
        keep = self._model.open(slot, voices, sampling)
        self._runs_dry_at[slot] = self._clock()
        self._changed.add(slot)
        self._unheard.add(slot)
        if background:
            self._background.add(slot)
        return keep

    def push(self, slot: int, entry: Entry) -> None:
        self._changed.add(slot)
        self._model.push(slot, entry)

    def end(self, slot: int) -> None:
        self._changed.add(slot)
        self._model.end(slot)

    def hold(self, slot: int, held: bool) -> None:
        """A held slot keeps its state and does not run."""
        self._changed.add(slot)
        (self._held.add if held else self._held.discard)(slot)

    def free(self, slot: int) -> None:
        if self.is_open(slot):
            del self._runs_dry_at[slot]
            self._changed.add(slot)
            for slots in (self._held, self._background, self._unheard):
                slots.discard(slot)
            self._model.free(slot)

    def tick(self) -> Tick:
        self._update_phases()
        hungry = set(self._in_phase[Phase.NEEDS_WORDS])
        now = max(self._clock(), self._busy_until)
        if self.computing:
            self._model.compute(self._by_urgency(self._in_phase[Phase.COMPUTING], now))
        launched = self._launch(self._choose(now), now)
        if self._overlap:
            launched, self._launched = self._launched, launched
        tick = self._collect(launched) if launched else Tick()
        tick.flags.update(dict.fromkeys(hungry, Flag.MISSING_WORDS))
        return tick

    def _update_phases(self) -> None:
        changed, self._changed = self._changed | self._in_phase[Phase.COMPUTING], set()
        for slots in self._in_phase.values():
            slots -= changed
        for slot in (changed & self._runs_dry_at.keys()) - self._held:
            self._in_phase[self._model.phase(slot)].add(slot)

    def _choose(self, now: float) -> list[int]:
        pace, max_rows, dry_at = self.pace, self._model.max_rows, self._runs_dry_at.__getitem__
        starting, speaking = self._in_phase[Phase.STARTING], self._in_phase[Phase.SPEAKING]
        starters = sorted(starting - self._background, key=dry_at)
        playing = sorted(speaking - self._background, key=dry_at)
        # A listener that runs dry after this can wait for a whole round.
        safe_from = now + pace.round(len(playing)) + DELIVERY_SECONDS
        slack = dry_at(playing[0]) - safe_from if playing else math.inf
        if starters and pace.tick(len(starters), voiced=False) <= slack:
            return starters[:max_rows]

        short = bisect_left(playing, now + COMFORTABLE_SECONDS, key=dry_at)
        if starters:
            urgent = bisect_left(playing, safe_from + pace.tick(short + len(starters)), key=dry_at)
            return (playing[:urgent] + starters + playing[urgent:short])[:max_rows]
        spare = sorted((starting | speaking) & self._background, key=dry_at)
        spare = spare[: max(0, pace.rows_within(slack) - short)]
        return (playing[:short] + spare + playing[short:])[:max_rows]

    def _by_urgency(self, slots: Iterable[int], now: float) -> list[int]:
        """The same order, for work outside the tick."""

        def rank(slot: int) -> tuple[bool, float, float]:
            dry_at = self._runs_dry_at[slot]
            due = now + COMFORTABLE_SECONDS if slot in self._unheard else dry_at
            return slot in self._background, due, dry_at

        return sorted(slots, key=rank)

    def _launch(self, slots: list[int], now: float) -> _Launched | None:
        if not slots:
            return None
        voiced = self._in_phase[Phase.SPEAKING].intersection(slots)
        self._busy_until = ready_at = now + self.pace.tick(len(slots), bool(voiced))
        for slot in voiced:
            self._runs_dry_at[slot] = max(self._runs_dry_at[slot], ready_at) + self._frame_seconds
        self._unheard -= voiced
        self._changed.update(slots)
        return _Launched(slots, len(voiced), self._clock(), self._model.tick(slots))

    def _collect(self, launched: _Launched) -> Tick:
        tick = launched.results()
        began, self._last_collected = max(launched.at, self._last_collected), self._clock()
        tick.seconds = self._last_collected - began
        self.pace.record(len(launched.slots), launched.voiced, tick.seconds)
        tick.fail_non_finite()
        queued = self._launched
        self._busy_until = self._last_collected + (
            self.pace.tick(len(queued.slots), queued.voiced > 0) if queued else 0
        )
        self._changed.update(launched.slots)
        for slot in [slot for slot, flags in tick.flags.items() if Flag.IS_EOS in flags]:
            self.free(slot)
        return tick
