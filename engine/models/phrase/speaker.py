"""What a phrase model has to provide: a voice that turns a few words into audio."""

from dataclasses import dataclass, field
from typing import Protocol, Self

import av
import numpy as np

from ....common.sentences import ends_clause, ends_sentence
from ...interface.slots import FRAME_SAMPLES, SAMPLE_RATE, WordTime

SENTENCE_GAP_SECONDS = 0.16
CLAUSE_GAP_SECONDS = 0.04


@dataclass(frozen=True)
class Phrase:
    frames: np.ndarray  # [count, FRAME_SAMPLES]
    words: list[WordTime] = field(default_factory=list)  # one for each word, from the start of the phrase

    @classmethod
    def of(cls, pcm: np.ndarray, words: list[WordTime], last_word: str) -> Self:
        """Cuts audio at `SAMPLE_RATE` into frames, and adds the gap that the final punctuation needs."""
        gap = SENTENCE_GAP_SECONDS * ends_sentence(last_word) + CLAUSE_GAP_SECONDS * ends_clause(last_word)
        count = -(-(len(pcm) + int(gap * SAMPLE_RATE)) // FRAME_SAMPLES)
        padded = np.pad(pcm.clip(-1, 1), (0, count * FRAME_SAMPLES - len(pcm)))
        return cls(padded.reshape(count, FRAME_SAMPLES), words)


class Speaker(Protocol):
    """One loaded voice. Several threads may use it at once, each for a different stream."""

    def speak(self, words: list[str], random: np.random.Generator, variation: float) -> Phrase:
        """All noise must come from `random`, so that a seed repeats.

        `variation` scales that noise, and is 1 at the default temperature. An error ends only the stream
        that the phrase belongs to.
        """
        ...


def silence(frames: int) -> Phrase:
    return Phrase(np.zeros((frames, FRAME_SAMPLES), np.float32))


def resample(pcm: np.ndarray, rate: int) -> np.ndarray:
    """From float32 samples at `rate` to `SAMPLE_RATE`."""
    frame = av.AudioFrame.from_ndarray(pcm[None], format="flt", layout="mono")
    frame.sample_rate = rate
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    return np.concatenate(
        [part.to_ndarray()[0] for part in resampler.resample(frame) + resampler.resample(None)]
    )
