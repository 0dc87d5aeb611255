"""Measures the processor time that a second of speech takes."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

RUNS_REMEMBERED = 9


@dataclass(eq=False)
class Measurement:
    audio_seconds: float = 0  # The caller fills it in.
    is_alone: bool = True


class ProcessorCost:
    """A run that is alone spreads over the cores, so the time that it lasts says too little of its cost.

    The process's processor time says more, but only while no other run adds to it.
    """

    def __init__(self) -> None:
        self.per_audio_second = math.inf  # until a run has been measured
        self._recent = deque[float](maxlen=RUNS_REMEMBERED)
        self._running: set[Measurement] = set()
        self._lock = threading.Lock()

    @contextmanager
    def measure(self) -> Iterator[Measurement]:
        """A run that fails or is stopped does not count."""
        measurement, began = Measurement(), time.process_time()
        with self._lock:
            self._running.add(measurement)
            for each in self._running:
                each.is_alone = len(self._running) == 1
        try:
            yield measurement
            if measurement.is_alone and measurement.audio_seconds and (spent := time.process_time() - began):
                self._recent.append(spent / measurement.audio_seconds)
                self.per_audio_second = median(self._recent)
        finally:
            with self._lock:
                self._running.remove(measurement)
