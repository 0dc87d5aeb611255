"""Brings a voice to a normal loudness with one steady gain, and keeps its peaks from clipping."""

import math
from contextlib import suppress

import av
import av.filter
import numpy as np

from ....common.garbage import break_cycles_of
from ...interface.slots import SAMPLE_RATE
from .speaker import SAMPLE_TEXT, Speaker

TARGET_DBFS = -17.5  # the RMS of the sample
MAX_GAIN_DB = 24.0  # A voice that is quieter than this makes up for is mostly noise.
GAIN_STEP_DB = 0.5  # Rounding hides the last digits, in which processors differ.
# Speech peaks some 20 dB above its RMS, so no steady gain alone is both loud enough and safe. The limiter
# acts for about one period of the voice, and leaves room for the overshoot of resampling.
CEILING = 0.75
ATTACK_MS, RELEASE_MS = 2, 8


def measure_gain(speaker: Speaker) -> float:
    """The text and the noise are fixed, so every process finds the same gain for the same voice."""
    phrase = speaker.speak(getattr(speaker, "sample_text", SAMPLE_TEXT).split(), np.random.default_rng(0), 1)
    pcm = phrase.read(phrase.seconds)
    power = float(np.mean(np.square(pcm, dtype=float))) if len(pcm) else 0
    if not 0 < power < math.inf:
        return 1
    decibels = min(TARGET_DBFS - 10 * math.log10(power), MAX_GAIN_DB)
    return 10 ** (round(decibels / GAIN_STEP_DB) * GAIN_STEP_DB / 20)


class Leveller:
    """Takes one phrase to `SAMPLE_RATE` and its voice's level. Its pieces come out as the whole would."""

    def __init__(self, rate: int, gain: float) -> None:
        self._rate, self._gain, self._samples = rate, np.float32(gain), 0
        self._graph = graph = av.filter.Graph()
        graph.threads = 1
        graph.link_nodes(
            graph.add_abuffer(format="flt", sample_rate=rate, layout="mono"),
            graph.add("aresample", str(SAMPLE_RATE)),
            graph.add(
                "alimiter", f"limit={CEILING}:attack={ATTACK_MS}:release={RELEASE_MS}:level=0:latency=1"
            ),
            graph.add("aformat", "sample_fmts=flt"),
            graph.add("abuffersink"),
        ).configure()

    def convert(self, pcm: np.ndarray, is_last: bool) -> np.ndarray:
        """It holds a few milliseconds back until the last piece."""
        if not np.isfinite(pcm).all():  # The limiter would hide it.
            raise ValueError("the model's output was not finite")
        if len(pcm):
            frame = av.AudioFrame.from_ndarray((pcm * self._gain)[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts = self._rate, self._samples
            self._samples += len(pcm)
            self._graph.push(frame)
        if is_last:
            self._graph.push(None)
        parts = [np.zeros(0, np.float32)]
        with suppress(BlockingIOError, EOFError):
            while isinstance(frame := self._graph.pull(), av.AudioFrame):
                parts.append(frame.to_ndarray()[0])
        return np.concatenate(parts)

    def close(self) -> None:
        break_cycles_of(self._graph)
