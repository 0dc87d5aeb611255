"""What converting a second of audio takes on this machine, as measured on the streams themselves."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

# Until a kind has been measured it is taken to be dear. Its first frames outweigh this guess.
GUESSED_COST, GUESS_AUDIO_SECONDS = 0.025, 0.25
AUDIO_SECONDS_REMEMBERED = 200
WAITS_REMEMBERED_SECONDS = 3
UNHINDERED_SECONDS = 0.05  # counted with the waits, so that one after a quiet time means little


class Spent(NamedTuple):
    """On one reply, in seconds."""

    cpu: float
    wall: float  # with the waits for a core
    audio: float  # that came out


class Costs:
    """The work is known for each kind of converter. How far waits for a core stretch it is known for all."""

    def __init__(self, least_stretch: float) -> None:
        """Waits show only once the machine is busy, which is too late for streams that come in a burst."""
        self._least_stretch = least_stretch
        self._work: dict[Hashable, tuple[float, float]] = {}  # fading sums of CPU time and of audio
        self._cpu = self._wall = self._recorded_at = 0.0

    def record(self, kind: Hashable, spent: Spent, now: float) -> None:
        cpu, audio = self._work_of(kind)
        kept = math.exp(-spent.audio / AUDIO_SECONDS_REMEMBERED)
        self._work[kind] = kept * cpu + spent.cpu, kept * audio + spent.audio
        kept = math.exp((self._recorded_at - now) / WAITS_REMEMBERED_SECONDS)
        self._cpu, self._wall = kept * self._cpu + spent.cpu, kept * self._wall + spent.wall
        self._recorded_at = now

    def load(self, streams: Mapping[Hashable, int]) -> float:
        """The share of one process's time that so many listeners of each kind need."""
        work = 0.0
        for kind, count in streams.items():
            cpu, audio = self._work_of(kind)
            work += count * cpu / audio
        stretch = (self._wall + UNHINDERED_SECONDS) / (self._cpu + UNHINDERED_SECONDS)
        return work * max(stretch, self._least_stretch)

    def _work_of(self, kind: Hashable) -> tuple[float, float]:
        return self._work.get(kind) or (GUESSED_COST * GUESS_AUDIO_SECONDS, GUESS_AUDIO_SECONDS)
