"""Keeps every slot of a codec busy with random codes, and times it."""

import time

import numpy as np

from ..engine.codecs.stepper import Stepper
from .workload import StepTimes

STREAM_SECONDS = 20  # long enough to fill the attention's window


class CodecWorkload:
    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self._random = np.random.default_rng(0)
        self.step_seconds = stepper.frames * stepper.format.frame_seconds
        self._steps = 0

    def measure(self, steps: int) -> StepTimes:
        """A codec has no delay, so its first audio takes one step."""
        self.run_frames(1)
        seconds = self.run_frames(steps)
        p50, p99 = (np.percentile(seconds, [50, 99]) * 1000).tolist()
        return StepTimes(p50, p99, p50, self._stepper.slots * steps * self.step_seconds / sum(seconds))

    def run_frames(self, steps: int) -> list[float]:
        stepper, seconds = self._stepper, []
        slots, stream_steps = list(range(stepper.slots)), round(STREAM_SECONDS / self.step_seconds)
        for _ in range(steps):
            sizes, self._steps = stepper.format.sizes, self._steps + 1
            codes = self._random.integers(sizes, size=(len(slots), stepper.frames, len(sizes)))
            began = time.perf_counter()
            for slot in slots[self._steps % stream_steps :: stream_steps]:  # Streams end in turn.
                stepper.reset(slot)
            stepper.launch(slots, codes)()
            seconds.append(time.perf_counter() - began)
        return seconds
