"""Has FFmpeg turn an audio file into mono samples. `decoder_process.py` bounds what that may cost."""

import os
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, groupby
from typing import Any, BinaryIO

import av
import av.filter
from av.container import InputContainer
from av.error import FFmpegError
from av.stream import Discard

from ..common.errors import RequestError

# Not playlists, which would have FFmpeg open other files and addresses.
CONTAINERS = "wav,flac,mp3,mov,aac,ogg,matroska,aiff"
MIN_RATE, MAX_RATE = 4000, 768_000
MAX_CHANNELS = 64
MAX_FORMAT_CHANGES = 100  # Each builds a new resampler.
# A file may unpack to this many samples. Opus at its lowest rate has a third as many for each byte.
FREE_SAMPLES, SAMPLES_PER_BYTE = 60_000_000, 400
LEAST_SAMPLES_PER_SECOND = 96_000  # A second at a low rate counts as much, because it is resampled.
SAMPLE_BYTES = 4
# PyAV 19 takes tags in any encoding, and no longer has the argument that earlier versions need for that.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
# Opening a file would otherwise decode its cover and the start of its video.
NO_PICTURES = {"max_pixels": "1"}


def decode(file: BinaryIO, rate: int, seconds: float) -> Iterator[bytes]:
    """Pieces of mono float32. It stops with the frame that passes `seconds`."""
    whitelist, size = {"format_whitelist": CONTAINERS}, os.fstat(file.fileno()).st_size
    try:
        with av.open(file, "r", options=NO_PICTURES, container_options=whitelist, **ANY_TAGS) as container:
            frames = _limited(_frames(container), seconds, size)
            # Files that were joined end to end may differ in rate or in channels.
            for changes, (format, run) in enumerate(groupby(frames, _format_of)):
                if changes > MAX_FORMAT_CHANGES:
                    raise RequestError(f"its rate or channels change more than {MAX_FORMAT_CHANGES} times")
                yield from _converted(run, _converter(*format, rate))
    except MemoryError:  # FFmpeg's is an FFmpegError too.
        raise
    except (FFmpegError, ValueError, OSError):
        raise RequestError("it is damaged, or not audio: use WAV, FLAC, MP3, M4A, Ogg or WebM") from None


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    if not container.streams.audio:
        raise RequestError("it has no audio track")
    track = container.streams.audio[0]
    for other in container.streams:
        if other is not track:
            other.discard = Discard.all
    if track.codec_context is None:
        raise RequestError("its audio is in a codec that FFmpeg cannot decode")
    track.codec_context.thread_count = 1  # A thread's stack would count as memory.
    _check(track.rate or MIN_RATE, track.channels)  # Some formats tell their rate only in a frame.
    for packet in container.demux(track):
        try:
            yield from track.decode(packet)
        except FFmpegError as error:
            # An MP3's tags and padding often look like a damaged frame.
            if container.format.name != "mp3" or isinstance(error, MemoryError):
                raise


def _limited(frames: Iterator[av.AudioFrame], seconds: float, size: int) -> Iterator[av.AudioFrame]:
    """Each frame is checked before it is resampled, since it need not agree with the file's header."""
    elapsed = samples = 0.0
    for frame in frames:
        _check(rate := frame.sample_rate, channels := frame.layout.nb_channels)
        elapsed += frame.samples / rate
        samples += frame.samples / rate * max(rate * channels, LEAST_SAMPLES_PER_SECOND)
        if samples > FREE_SAMPLES + size * SAMPLES_PER_BYTE:
            raise RequestError(
                f"it unpacks to too much audio for its size: {size:,} bytes give over {elapsed:,.0f} s "
                f"of {channels} x {rate:,} Hz"
            )
        yield frame
        if elapsed > seconds:
            return


def _check(rate: int, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise RequestError(f"its sample rate is {rate:,} Hz, and must be {MIN_RATE:,} to {MAX_RATE:,} Hz")
    if channels > MAX_CHANNELS:
        raise RequestError(f"it has {channels} channels, and the limit is {MAX_CHANNELS}")


def _format_of(frame: av.AudioFrame) -> tuple[str, str, int, int]:
    return frame.format.name, frame.layout.name, frame.layout.nb_channels, frame.sample_rate


def _converter(sample_type: str, layout: str, channels: int, rate: int, new_rate: int) -> av.filter.Graph:
    """It mixes first, so that only one channel is resampled."""
    graph = av.filter.Graph()
    graph.threads = 1
    mean = "+".join(f"{1 / channels}*c{channel}" for channel in range(channels))
    graph.link_nodes(
        graph.add_abuffer(sample_rate=rate, format=sample_type, layout=layout, time_base=Fraction(1, rate)),
        graph.add("aformat", sample_fmts="fltp"),
        graph.add("pan", f"mono|c0={mean}"),
        graph.add("aformat", sample_fmts="fltp", sample_rates=str(new_rate)),
        graph.add("abuffersink"),
    ).configure()
    return graph


def _converted(frames: Iterator[av.AudioFrame], graph: av.filter.Graph) -> Iterator[bytes]:
    for frame in chain(frames, [None]):
        graph.push(frame)
        with suppress(BlockingIOError, EOFError):
            while isinstance(part := graph.pull(), av.AudioFrame):
                yield bytes(part.planes[0])[: part.samples * SAMPLE_BYTES]
