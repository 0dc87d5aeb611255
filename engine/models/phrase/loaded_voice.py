"""A voice file in memory, with the gain of each of its speakers."""

import threading

from cachetools import cached

from .cores import Cores
from .loudness import measure_gain
from .speaker import Speaker


class LoadedVoice:
    def __init__(self, whole: Speaker, cores: Cores) -> None:
        # These do not refer to `self`, because a cycle would keep the voice in memory after its last use.
        def speaker(number: int | None) -> Speaker:
            return whole if number is None else whole.numbered(number)

        # With the condition, streams that want the same speaker wait for one measurement.
        @cached({}, condition=threading.Condition())
        def gain(number: int | None) -> float:
            return cores.run_apart(lambda: measure_gain(speaker(number)))

        self.speaker, self.gain = speaker, gain
