"""Reference audio as people have it, made into what an encoder takes."""

import hashlib
import io
import os
import wave
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.error import FFmpegError

from .errors import RequestError

SAMPLE_RATE = 24_000
AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".mp4", ".aac", ".ogg", ".oga", ".opus", ".webm", ".aiff")
# Not playlists, which would have FFmpeg open other files and addresses.
CONTAINERS = "wav,flac,mp3,mov,aac,ogg,matroska,aiff"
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
    pcm = _decode(file)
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


def _decode(file: BinaryIO) -> np.ndarray:
    _check_whole(file)
    parts, samples = [np.zeros(0, np.float32)], 0
    try:
        with av.open(
            file, "r", container_options={"format_whitelist": CONTAINERS}, metadata_errors="ignore"
        ) as container:
            if not container.streams.audio:
                raise RequestError("it has no audio track")
            resampler = av.AudioResampler("fltp", rate=SAMPLE_RATE)
            for frame in _frames(container):
                parts += [part.to_ndarray().mean(0) for part in resampler.resample(frame)]
                if (samples := samples + frame.samples) > SEARCHED_SECONDS * frame.sample_rate:
                    break
            parts += [part.to_ndarray().mean(0) for part in resampler.resample(None)]
    except (FFmpegError, ValueError, OSError):
        raise RequestError("it is damaged, or not audio: use WAV, FLAC, MP3, M4A, Ogg or WebM") from None
    return np.concatenate(parts)


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    for packet in container.demux(audio=0):
        try:
            yield from (frame for frame in packet.decode() if isinstance(frame, av.AudioFrame))
        except FFmpegError:
            if container.format.name != "mp3":  # whose tags and padding often look like a damaged frame
                raise


def _check_whole(file: BinaryIO) -> None:
    """FFmpeg reads half of a WAV or AIFF file without complaint."""
    header, size = file.read(8), file.seek(0, os.SEEK_END)
    file.seek(0)
    promised = int.from_bytes(header[4:], "little" if header.startswith(b"RIFF") else "big")
    if (
        header.startswith((b"RIFF", b"FORM")) and size < promised < 0x7FFF0000
    ):  # A streamed one promises about 2 or 4 GB.
        raise RequestError(f"it is incomplete: {size} bytes of {promised + 8}")
