"""Decides which slots a tick runs. It holds no tensors."""

import time
from collections.abc import Callable

from .slots import FRAME_SECONDS, Entry, Flag, Phase, Sampling, SlotModel, Tick, Voices

# A listener with this much audio in hand can sit out a tick.
SLACK_SECONDS = 3 * FRAME_SECONDS


class Scheduler:
    """Starting slots join every tick. They also get ticks to themselves, which are several times cheaper:
    `interleave` of them before each full tick, and more for as long as every listener has slack."""

    def __init__(
        self, model: SlotModel, interleave: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._model = model
        self._interleave = interleave
        self._clock = clock
        self._runs_dry_at: dict[int, float] = {}  # for every open slot
        self._held: set[int] = set()
        self._start_ticks = 0
        self.computing = False  # A slot may become ready without further input.

    def is_open(self, slot: int) -> bool:
        return slot in self._runs_dry_at

    def open(self, slot: int, voices: Voices, sampling: Sampling) -> object:
        self.free(slot)
        keep = self._model.open(slot, voices, sampling)
        self._runs_dry_at[slot] = self._clock()
        return keep

    def push(self, slot: int, entry: Entry) -> None:
        self._model.push(slot, entry)

    def end(self, slot: int) -> None:
        self._model.end(slot)

    def hold(self, slot: int, held: bool) -> None:
        """A held slot keeps its state and does not run."""
        (self._held.add if held else self._held.discard)(slot)

    def free(self, slot: int) -> None:
        if self.is_open(slot):
            del self._runs_dry_at[slot]
            self._held.discard(slot)
            self._model.free(slot)

    def tick(self) -> Tick:
        slots: dict[Phase, list[int]] = {phase: [] for phase in Phase}
        for slot in self._runs_dry_at.keys() - self._held:
            slots[self._model.phase(slot)].append(slot)
        self.computing = bool(slots[Phase.COMPUTING])
        chosen = self._choose(slots[Phase.STARTING], slots[Phase.SPEAKING])
        tick = self._model.tick(chosen) if chosen else Tick()
        self._deliver(tick)
        tick.flags.update(dict.fromkeys(slots[Phase.NEEDS_WORDS], Flag.MISSING_WORDS))
        return tick

    def _choose(self, starting: list[int], speaking: list[int]) -> list[int]:
        if starting and (self._start_ticks < self._interleave or self._have_slack(speaking)):
            self._start_ticks += 1
            return starting
        self._start_ticks = 0
        return starting + speaking

    def _have_slack(self, slots: list[int]) -> bool:
        horizon = self._clock() + SLACK_SECONDS
        return all(self._runs_dry_at[slot] >= horizon for slot in slots)

    def _deliver(self, tick: Tick) -> None:
        now = self._clock()
        for slot in tick.voiced:
            self._runs_dry_at[slot] = max(self._runs_dry_at[slot], now) + FRAME_SECONDS
        for slot, flags in tick.flags.items():
            if Flag.IS_EOS in flags:
                self.free(slot)
