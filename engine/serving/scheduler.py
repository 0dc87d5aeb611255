"""Decides which slots a tick runs, by when each listener would run out of audio. It holds no tensors."""

import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..interface.capacity import BUSY_SHARE, COMFORTABLE_SECONDS, SPEEDS, Capacity
from ..interface.playback import PlaybackClock
from ..interface.slots import IS_EOS, Entry, Flag, Phase, Sampling, SlotModel, SpeakerVoices, Tick
from .contexts import Contexts
from .pace import Pace, Timing
from .retiming import Retiming
from .running_stream import RunningStream
from .survey import Survey

DELIVERY_SECONDS = 0.02  # allowed for a frame to reach its listener


class _Launched(NamedTuple):
    slots: list[int]
    voiced: int
    fill: float
    at: float
    results: Callable[[], Tick]


class Scheduler:
    """Streams that are about to run dry go first, then starting streams, then those with the least lead.

    While no listener is about to run dry, starting streams get ticks to themselves, which are several times
    cheaper. Background streams get the rows and the time that are left.
    """

    def __init__(
        self,
        model: SlotModel,
        overlap: bool = False,
        clock: Callable[[], float] = time.monotonic,
        retime: bool = False,
    ) -> None:
        """With `overlap`, each call launches a tick and returns the results of the one before.

        With `retime`, a call may run a made-up tick to keep the capacity true.
        """
        self._model = model
        self._overlap = overlap
        self._clock = clock
        self._frame_seconds = model.info.framing.seconds
        for _ in (survey := Survey()).take(model, repeats=2, pairs=3):
            pass
        self.pace = Pace(survey, model.max_rows, self._frame_seconds)
        self._retiming = Retiming(model, self.pace, clock) if retime else None
        self._contexts = Contexts(model)
        self._streams: dict[int, RunningStream] = {}  # by slot
        # These are indexes of the slots, so that a tick need not look at every stream.
        self._in_phase: dict[Phase, set[int]] = {phase: set() for phase in Phase}  # without the held
        self._changed: set[int] = set()  # Their phase must be asked for again.
        self._background: set[int] = set()
        self._at_other_speeds: set[int] = set()  # of the live ones
        self._launched: _Launched | None = None
        self._busy_until = self._last_collected = -math.inf

    @property
    def capacity(self) -> int:
        """How many live streams can play at once without a gap, at speed 1."""
        return self.estimate().streams

    def estimate(self) -> Capacity:
        """If not even one stream could keep up, ticks set no limit: turning streams away would help none."""
        model, pace, fill_of = self._model, self.pace, self._contexts.planned_fill()
        most, loads = model.most_streams, []
        for speed in SPEEDS:
            streams = pace.streams_at(speed, model.slots, fill_of) if pace.is_real_time else model.slots
            loads.append(min(speed * streams, most))
        live = len(self._streams) - len(self._background)
        return Capacity(min(model.slots, live + model.room), tuple(loads))

    @property
    def busy(self) -> bool:
        """A tick has just run or is under way, so the next call may have work."""
        return bool(self._changed or (self._retiming and self._retiming.is_surveying))

    @property
    def computing(self) -> bool:
        """A slot may become ready without further input."""
        return bool(self._in_phase[Phase.COMPUTING])

    def is_open(self, slot: int) -> bool:
        return slot in self._streams

    def open(
        self, slot: int, voices: SpeakerVoices, sampling: Sampling, background: bool = False, speed: float = 1
    ) -> RunningStream:
        """`speed` is how fast its listener uses up the model's audio."""
        self.free(slot)
        kept = self._model.open(slot, voices, sampling)
        speed = 1 if background else speed
        clock = PlaybackClock(self._frame_seconds / speed, self._clock())
        self._streams[slot] = stream = RunningStream(slot, clock, speed, background, kept)
        self._changed.add(slot)
        if background:
            self._background.add(slot)
        else:
            self._contexts.open(slot)
            if speed != 1:
                self._at_other_speeds.add(slot)
        return stream

    def push(self, slot: int, entry: Entry) -> None:
        self._changed.add(slot)
        self._model.push(slot, entry)
        self._contexts.push(slot, entry)

    def end(self, slot: int) -> None:
        self._changed.add(slot)
        self._model.end(slot)
        self._contexts.end(slot)

    def hold(self, slot: int, held: bool) -> None:
        """A held slot keeps its state and does not run."""
        self._changed.add(slot)
        self._streams[slot].is_held = held

    def free(self, slot: int) -> None:
        if self.is_open(slot):
            del self._streams[slot]
            self._changed.add(slot)
            self._background.discard(slot)
            self._at_other_speeds.discard(slot)
            self._contexts.free(slot)
            self._model.free(slot)

    def tick(self) -> Tick:
        self._update_phases()
        hungry = set(self._in_phase[Phase.NEEDS_WORDS])
        now = max(self._clock(), self._busy_until)
        if self.computing:
            self._model.compute(self._by_urgency(self._in_phase[Phase.COMPUTING], now))
        chosen = [] if self._awaits_start else self._choose(now)
        launched = self._launch(self._retime(chosen), now)
        if self._overlap:
            launched, self._launched = self._launched, launched
        tick = self._collect(launched) if launched else Tick()
        tick.flags.update(dict.fromkeys(hungry, Flag.MISSING_WORDS))
        return tick

    def _update_phases(self) -> None:
        changed, self._changed = self._changed | self._in_phase[Phase.COMPUTING], set()
        for slots in self._in_phase.values():
            slots -= changed
        streams, in_phase, phase_of = self._streams, self._in_phase, self._model.phase
        for slot in changed:
            if slot in streams and not streams[slot].is_held:
                in_phase[phase_of(slot)].add(slot)

    @property
    def _awaits_start(self) -> bool:
        """A start's next pass needs the results of its last. A tick launched meanwhile would delay it."""
        if self._launched is None or self._launched.voiced:
            return False
        is_guessing = not self._in_phase[Phase.COMPUTING].isdisjoint(self._launched.slots)
        return is_guessing or self._in_phase[Phase.SPEAKING] <= self._background

    def _choose(self, now: float) -> list[int]:
        pace, max_rows, streams = self.pace, self._model.max_rows, self._streams

        def dry_at(slot: int) -> float:
            return streams[slot].clock.runs_dry_at

        starting, speaking = self._in_phase[Phase.STARTING], self._in_phase[Phase.SPEAKING]
        starters = sorted(starting - self._background, key=dry_at)
        playing = sorted(speaking - self._background, key=dry_at)
        # A listener that runs dry after this can wait for a whole round.
        safe_from = now + pace.round(len(playing)) + DELIVERY_SECONDS
        slack = dry_at(playing[0]) - safe_from if playing else math.inf
        if starters and pace.tick(len(starters), voiced=False) <= slack:
            return starters[:max_rows]

        if self._at_other_speeds and playing:
            max_rows = min(max_rows, self._rows_for_speeds(playing))
        short = bisect_left(playing, now + COMFORTABLE_SECONDS, key=dry_at)
        if starters:
            urgent = bisect_left(playing, safe_from + pace.tick(short + len(starters)), key=dry_at)
            return (playing[:urgent] + starters + playing[urgent:short])[:max_rows]
        spare = sorted((starting | speaking) & self._background, key=dry_at)
        spare = spare[: max(0, pace.rows_within(slack) - short)]
        return (playing[:short] + spare + playing[short:])[:max_rows]

    def _rows_for_speeds(self, playing: list[int]) -> int:
        """Ticks must come often enough for the fastest listener, so the slower ones sit some out."""
        speeds = [self._streams[slot].speed for slot in playing]
        fastest = max(speeds)
        affordable = self.pace.rows_within(BUSY_SHARE * self._frame_seconds / fastest)
        return max(affordable, math.ceil(sum(speeds) / fastest))

    def _retime(self, chosen: list[int]) -> list[int]:
        """Returns the slots that still run in this call. A made-up tick never overlaps a real one."""
        if (retiming := self._retiming) is None:
            return chosen
        if not (chosen or self._launched or self.computing):
            retiming.on_idle()
            return chosen
        retiming.on_work()
        if len(chosen) < 2 or not retiming.wants_lone_tick:
            return chosen
        if not self._launched:
            retiming.time_lone_tick()
        self._changed.update(chosen)
        return []

    def _by_urgency(self, slots: Iterable[int], now: float) -> list[int]:
        """The same order, for work outside the tick."""

        def rank(slot: int) -> tuple[bool, float, float]:
            stream = self._streams[slot]
            dry_at = stream.clock.runs_dry_at
            due = now + COMFORTABLE_SECONDS if stream.clock.started_at is None else dry_at
            return stream.is_background, due, dry_at

        return sorted(slots, key=rank)

    def _launch(self, slots: list[int], now: float) -> _Launched | None:
        if not slots:
            return None
        voiced = self._in_phase[Phase.SPEAKING].intersection(slots)
        self._busy_until = ready_at = now + self.pace.tick(len(slots), bool(voiced))
        for slot in voiced:
            self._streams[slot].clock.add_frame(ready_at)
        self._changed.update(slots)
        fill = self._contexts.observe(slots)
        return _Launched(slots, len(voiced), fill, self._clock(), self._model.tick(slots))

    def _collect(self, launched: _Launched) -> Tick:
        tick = launched.results()
        began, self._last_collected = max(launched.at, self._last_collected), self._clock()
        tick.seconds = self._last_collected - began
        timing = Timing(len(launched.slots), launched.fill, tick.seconds)
        self.pace.record(timing, launched.voiced, self._last_collected, bool(tick.earlier_flags))
        tick.fail_non_finite()
        queued = self._launched
        self._busy_until = self._last_collected + (
            self.pace.tick(len(queued.slots), queued.voiced > 0) if queued else 0
        )
        self._changed.update(launched.slots)
        for slot in [slot for slot, flags in tick.flags.items() if int(flags) & IS_EOS]:
            self.free(slot)
        return tick
