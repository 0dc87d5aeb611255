"""Decodes an audio file as people have it, to mono at a given rate."""

import math
import os
from collections.abc import Iterator
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.error import FFmpegError

from ..common.errors import RequestError

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".mp4", ".aac", ".ogg", ".oga", ".opus", ".webm", ".aiff")
# Not playlists, which would have FFmpeg open other files and addresses.
CONTAINERS = "wav,flac,mp3,mov,aac,ogg,matroska,aiff"


def read_audio(file: BinaryIO, rate: int, seconds: float = math.inf) -> np.ndarray:
    """Reading stops soon after `seconds`."""
    _check_whole(file)
    parts, samples = [np.zeros(0, np.float32)], 0
    try:
        with av.open(
            file, "r", container_options={"format_whitelist": CONTAINERS}, metadata_errors="ignore"
        ) as container:
            if not container.streams.audio:
                raise RequestError("it has no audio track")
            resampler = av.AudioResampler("fltp", rate=rate)
            for frame in _frames(container):
                parts += [part.to_ndarray().mean(0) for part in resampler.resample(frame)]
                if (samples := samples + frame.samples) > seconds * frame.sample_rate:
                    break
            parts += [part.to_ndarray().mean(0) for part in resampler.resample(None)]
    except (FFmpegError, ValueError, OSError):
        raise RequestError("it is damaged, or not audio: use WAV, FLAC, MP3, M4A, Ogg or WebM") from None
    if not samples:
        raise RequestError("it is damaged, or too short: it has no samples")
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
