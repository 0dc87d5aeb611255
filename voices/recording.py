"""Reference audio as people have it, made into what an encoder takes."""

import hashlib
import io
import wave
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from ..common.errors import RequestError
from .audio_file import read_audio

SAMPLE_RATE = 24_000
MIN_SECONDS, MAX_SECONDS = 1, 10
MAX_PREFIX_FRAMES = 125  # of 80 ms
SEARCHED_SECONDS = 120  # for the start of speech
WINDOW = SAMPLE_RATE // 50
SILENT_LEVEL, QUIET_LEVEL, USUAL_LEVEL = 3e-4, 0.03, 0.1  # RMS of the louder windows


@dataclass(frozen=True)
class Recording:
    pcm: np.ndarray  # mono float32

    def to_file(self) -> bytes:
        with wave.open(data := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes(np.rint(self.pcm * 32768).clip(-32768, 32767).astype("<i2").tobytes())
        return data.getvalue()


@dataclass(frozen=True)
class Prefix:
    """A recording as the codes with which a model's speech starts."""

    codes: np.ndarray  # [frames, codebooks]
    digest: bytes

    @classmethod
    def of(cls, codes: np.ndarray) -> "Prefix":
        """codes [codebooks, frames]"""
        frames = np.ascontiguousarray(codes.T, np.int64)
        return cls(frames, hashlib.sha256(frames.data).digest())


def read_recording(file: BinaryIO) -> Recording:
    """A clip of ordinary length and level is left as it is."""
    pcm = read_audio(file, SAMPLE_RATE, SEARCHED_SECONDS)
    if len(pcm) < MIN_SECONDS * SAMPLE_RATE:
        raise RequestError(
            f"it is too short: {len(pcm) * 10 // SAMPLE_RATE / 10} s, and 5 to {MAX_SECONDS} s is best"
        )
    if not np.isfinite(pcm).all():
        raise RequestError("it holds samples that are not finite")
    levels = pcm[: len(pcm) // WINDOW * WINDOW].reshape(-1, WINDOW).std(1)
    level = np.sort(levels)[-10]  # not the very loudest, which may be a click
    if level < SILENT_LEVEL:
        raise RequestError("it is silent")
    sounding = np.flatnonzero(levels > level / 16)
    if len(sounding) * WINDOW < MIN_SECONDS * SAMPLE_RATE / 2:
        raise RequestError(f"it has too little speech: 5 to {MAX_SECONDS} s is best")
    if len(pcm) > MAX_SECONDS * SAMPLE_RATE:
        pcm = pcm[_excerpt(levels, sounding)]
    if level < QUIET_LEVEL:
        pcm = (pcm - pcm.mean()) * (USUAL_LEVEL / level)
    return Recording((pcm / max(1, np.abs(pcm).max())).astype(np.float32))


def _excerpt(levels: np.ndarray, sounding: np.ndarray) -> slice:
    """From just before the first sound, to the quietest moment near the limit, so that no word is cut."""
    per_second = SAMPLE_RATE // WINDOW
    # A click before the speech is not its start.
    dense = sounding[:-10][sounding[10:] - sounding[:-10] < per_second]
    start = max(0, (dense if len(dense) else sounding)[0] - per_second // 5)
    end = start + MAX_SECONDS * per_second
    if sounding[-1] >= end:
        end -= int(levels[end - 2 * per_second : end][::-1].argmin())
    return slice(start * WINDOW, min(end, sounding[-1] + per_second // 2) * WINDOW)
