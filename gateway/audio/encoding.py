"""Fades and streaming encoders for frames of float PCM."""

import io
import weakref
from functools import cache

import av
import numpy as np

from ...engine.interface.slots import SAMPLE_RATE

COMPRESSED = {  # FFmpeg's container and codec
    "opus": ("ogg", "libopus"),
    "mp3": ("mp3", "libmp3lame"),
    "aac": ("adts", "aac"),
    "flac": ("flac", "flac"),
}
OPUS_BITS_PER_SECOND = 48_000
BITS_PER_SECOND = {"libopus": OPUS_BITS_PER_SECOND, "libmp3lame": 96_000, "aac": 64_000}
LEAST_BIT_RATE, MOST_BIT_RATE = 8000, 256_000  # that all three take
_FULL_SCALE = np.array(32767, np.float32)
OPUS_RATES = (8000, 12_000, 16_000, 24_000, 48_000)
MPEG_RATES = (8000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)


def nearest_rate(container: str, rate: int) -> int:
    """The lossy formats have few rates of their own, and say which they use."""
    rates = {"ogg": OPUS_RATES, "mp3": MPEG_RATES, "adts": MPEG_RATES}.get(container, [rate])
    return next(fit for fit in rates if fit >= rate)


def faded(pcm: np.ndarray, seconds: float, fade_in: bool, fade_out: bool) -> np.ndarray:
    gain = _rising_gain(min(round(seconds * SAMPLE_RATE), len(pcm)), len(pcm))
    pcm = pcm * gain if fade_in else pcm
    return pcm * gain[::-1] if fade_out else pcm


@cache
def _rising_gain(rise: int, samples: int) -> np.ndarray:
    gain = np.ones(samples, np.float32)
    gain[:rise] = np.sin(np.linspace(0, np.pi / 2, rise, endpoint=False)) ** 2
    return gain


def audio_frame(pcm: np.ndarray, rate: int, start: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(pcm[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = rate, start
    return frame


def to_s16le(pcm: np.ndarray) -> bytes:
    scaled = pcm * _FULL_SCALE
    # Looking for a sample that is out of range costs less than clipping them all.
    if len(pcm) and not -1 <= pcm[pcm.argmin()] <= pcm[pcm.argmax()] <= 1:
        scaled = scaled.clip(-_FULL_SCALE, _FULL_SCALE)
    return np.rint(scaled, scaled).astype("<i2").tobytes()


def to_f32le(pcm: np.ndarray) -> bytes:
    return pcm.astype("<f4", copy=False).tobytes()


class AudioWriter:
    """Encodes into a file or file object through FFmpeg."""

    def __init__(
        self,
        target: object,
        container: str,
        codec: str,
        rate: int = SAMPLE_RATE,
        options: dict[str, str] | None = None,
        bit_rate: int | None = None,
    ) -> None:
        self._container = av.open(target, "w", container, container_options=options)
        # FFmpeg resamples, if the codec lacks this rate.
        stream = self._container.add_stream(codec, nearest_rate(container, rate), layout="mono")
        assert isinstance(stream, av.AudioStream)
        if codec in BITS_PER_SECOND:
            wanted = bit_rate or BITS_PER_SECOND[codec]
            stream.codec_context.bit_rate = min(max(wanted, LEAST_BIT_RATE), MOST_BIT_RATE)
        self._stream, self._rate = stream, rate
        self._samples = 0
        self.samples_written = 0  # The encoder holds the others back.
        self._container.start_encoding()

    def write(self, pcm: np.ndarray) -> None:
        frame = audio_frame(pcm, self._rate, self._samples)
        self._samples += len(pcm)
        if packets := self._stream.encode(frame):
            self.samples_written = (packets[-1].pts or 0) + (packets[-1].duration or 0)
        self._container.mux(packets)

    def close(self) -> None:
        self._container.mux(self._stream.encode(None))
        self._container.close()


def opus_padding(rate: int, samples: int) -> int:
    """Silence to push `samples` out: the rest of a packet, one for the codec and one for the muxer."""
    packet = rate // 50
    return -samples % packet + 2 * packet


class StreamingEncoder:
    """Each method returns the whole pages or packets that are ready, which may be none."""

    def __init__(self, format: str, rate: int = SAMPLE_RATE, bit_rate: int | None = None) -> None:
        self._output = _Unseekable()
        # The Ogg muxer holds one page back, so each page is a single packet of 20 ms.
        options = {"flush_packets": "1"} | ({"page_duration": "1"} if format == "opus" else {})
        self._writer = AudioWriter(self._output, *COMPRESSED[format], rate, options, bit_rate)
        self._close = weakref.finalize(self, self._writer.close)  # FFmpeg leaks a muxer that is not closed.

    @property
    def samples_written(self) -> int:
        return self._writer.samples_written

    def header(self) -> bytes:
        return self._output.drain()

    def encode(self, pcm: np.ndarray) -> bytes:
        self._writer.write(pcm)
        return self._output.drain()

    def finish(self) -> bytes:
        self._close()
        return self._output.drain()


class _Unseekable:
    def __init__(self) -> None:
        self._buffer = io.BytesIO()

    def write(self, data: bytes) -> int:
        return self._buffer.write(data)

    def drain(self) -> bytes:
        data, self._buffer = self._buffer.getvalue(), io.BytesIO()
        return data
