"""Keeps every slot of a service busy through the `step` contract, and times it."""

import random
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.errors import SetupError
from ..engine.interface.slots import FRAME_SAMPLES, FRAME_SECONDS, Flag
from ..engine.interface.text_tokens import BOS, PAD
from ..engine.serving.service import END_OF_TEXT, RESET

SMALLEST_VOCABULARY = 500


@dataclass(frozen=True)
class StepTimes:
    tick_p50_ms: float
    tick_p99_ms: float
    first_audio_ms: float
    audio_per_second: float


class ServiceWorkload:
    """Each slot speaks utterances back to back, with all words known at the start. Each slot's texts are
    fixed, so every service gets the same ones."""

    def __init__(self, service: Any, slots: int, words: int) -> None:
        self._service = service
        self._words = words
        self._random = [random.Random(slot) for slot in range(slots)]
        self._pcm = np.zeros((slots, FRAME_SAMPLES), np.float32)
        self._flags = np.zeros(slots, np.uint8)
        self._codes = np.zeros((slots, 33), np.int32)
        self._updates: list[tuple[int, list[int], None]] = []
        self._silent_since: dict[int, float] = {}
        self._never_heard = set(range(slots))
        self._clear_figures()
        for slot in range(slots):
            self._begin(slot, share=(slot + 1) / slots)  # so that the slots do not all end together

    def measure(self, frames: int) -> StepTimes:
        """Times `frames` ticks that yield audio, and all between them, once every slot has begun to speak."""
        while self._never_heard:
            self._step()
        self._clear_figures()
        began = time.perf_counter()
        while len(self._tick_seconds) < frames or not self._first_audio:
            self._step()
        p50, p99 = np.percentile(self._tick_seconds, [50, 99]) * 1000
        rate = self._frames * FRAME_SECONDS / (time.perf_counter() - began)
        return StepTimes(float(p50), float(p99), float(np.median(self._first_audio)) * 1000, rate)

    def run_frames(self, frames: int) -> None:
        self._clear_figures()
        while len(self._tick_seconds) < frames:
            self._step()

    def _clear_figures(self) -> None:
        self._tick_seconds: list[float] = []
        self._first_audio: list[float] = []
        self._frames = 0

    def _begin(self, slot: int, share: float = 1) -> None:
        rng = self._random[slot]
        count = max(1, round(self._words * share * rng.uniform(0.5, 1.5)))
        words = [
            [rng.randrange(PAD + 1, SMALLEST_VOCABULARY) for _ in range(rng.choice((1, 1, 2, 3)))]
            for _ in range(count)
        ]
        self._updates += [
            (slot, tokens, None) for tokens in ([RESET, BOS, *words[0]], *words[1:], [END_OF_TEXT])
        ]
        self._silent_since[slot] = time.perf_counter()

    def _step(self) -> None:
        updates, self._updates = self._updates, []
        began = time.perf_counter()
        self._service.step(updates, self._pcm, self._flags, self._codes)
        now = time.perf_counter()
        voiced = np.flatnonzero(self._flags & Flag.HAS_PCM.value).tolist()
        if voiced:
            self._tick_seconds.append(now - began)
            self._frames += len(voiced)
            self._never_heard.difference_update(voiced)
        for slot in self._silent_since.keys() & voiced:
            self._first_audio.append(now - self._silent_since.pop(slot))
        for slot in np.flatnonzero(self._flags & Flag.IS_EOS.value).tolist():
            if slot in self._silent_since:
                reason = getattr(self._service, "errors", {}).get(slot, "it gave no reason")
                raise SetupError(f"the engine ended a stream without audio: {reason}")
            self._begin(slot)
