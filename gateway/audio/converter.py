"""Turns a stream's frames into the speed, rate and encoding that its client asked for."""

from contextlib import suppress
from functools import cache
from typing import Literal

import av
import av.filter
import numpy as np

from ..engine.slots import SAMPLE_RATE
from .audio import (
    COMPRESSED,
    OPUS_BITS_PER_SECOND,
    StreamingEncoder,
    audio_frame,
    nearest_rate,
    opus_padding,
    to_f32le,
    to_s16le,
)

Encoding = Literal["pcm_s16le", "pcm_f32le", "mulaw", "alaw", "opus"]
AnyEncoding = (
    Encoding | Literal["mp3", "aac", "flac"]
)  # These hold audio back, so a flush would not be heard.
MIN_TEMPO = 0.5  # of one filter
Frame = tuple[np.ndarray, bool, bool]  # the arguments of `convert`
Progress = tuple[int, tuple[float, float]]


class Converter:
    """Filters keep their state from frame to frame, so a segment comes out as if converted whole."""

    def __init__(
        self, encoding: AnyEncoding, rate: int, speed: float, source_rate: int = SAMPLE_RATE
    ) -> None:
        self._encoding, self._source_rate = encoding, source_rate
        self._rate = nearest_rate(COMPRESSED[encoding][0], rate) if encoding in COMPRESSED else rate
        self._speed = speed
        self._filters: av.filter.Graph | None = None
        self._encoder: StreamingEncoder | None = None
        self._samples_in = self._samples_out = 0
        self._anchor = (0.0, 0.0)  # where the segment starts, on the stream's clock and on the output's
        self._latest = 0.0
        sample_bytes = {"pcm_s16le": 2, "pcm_f32le": 4}.get(encoding, 1)
        self.bytes_per_second = OPUS_BITS_PER_SECOND / 8 if encoding in COMPRESSED else sample_bytes * rate
        self.is_slow = encoding in COMPRESSED or speed != 1

    @property
    def seconds(self) -> float:
        return self._samples_out / self._rate

    @property
    def progress(self) -> Progress:
        return self._samples_out, self._anchor

    def follow(self, data: bytes, progress: Progress) -> bytes:
        """In place of `convert`: keeps time with a twin that has done the work, and passes its data on."""
        self._samples_out, self._anchor = progress
        return data

    def time(self, seconds: float) -> float:
        """From the stream's clock to the output's. Ask in order."""
        self._latest = max(self._latest, self._anchor[1] + (seconds - self._anchor[0]) / self._speed)
        return round(self._latest, 3)

    def begin(self) -> bytes:
        """For a header that has to be sent on its own. Otherwise it comes with the first audio."""
        if self._encoding not in COMPRESSED:
            return b""
        self._encoder = StreamingEncoder(self._encoding, self._rate)
        return self._encoder.header()

    def convert(self, pcm: np.ndarray, ends_segment: bool, ends_stream: bool) -> bytes:
        """May return nothing while the filters fill. At a segment's end they hold nothing back."""
        pcm = self._filter(pcm, ends_segment)
        if self._encoding == "opus" and ends_segment and not ends_stream:
            pcm = np.pad(pcm, (0, opus_padding(self._rate, self._samples_out + len(pcm))))
        self._samples_out += len(pcm)
        if ends_segment:
            self._anchor = (self._samples_in / self._source_rate, self.seconds)
        data = self._encode(pcm) if len(pcm) else b""
        return data + self.finish() if ends_stream else data

    def finish(self) -> bytes:
        encoder, self._encoder = self._encoder, None
        return encoder.finish() if encoder else b""

    def _filter(self, pcm: np.ndarray, drain: bool) -> np.ndarray:
        start, self._samples_in = self._samples_in, self._samples_in + len(pcm)
        if self._speed == 1 and self._rate == self._source_rate:
            return pcm
        filters = self._filters or self._make_filters()
        if len(pcm):
            filters.push(audio_frame(pcm, self._source_rate, start))
        if drain:
            filters.push(None)
        self._filters = None if drain else filters
        parts = [np.empty(0, np.float32)]
        with suppress(BlockingIOError, EOFError):
            while isinstance(frame := filters.pull(), av.AudioFrame):
                parts.append(frame.to_ndarray()[0])
        return np.concatenate(parts)

    def _make_filters(self) -> av.filter.Graph:
        graph = av.filter.Graph()
        graph.threads = 1  # Otherwise each graph starts a thread for every core.
        nodes = [graph.add_abuffer(format="flt", sample_rate=self._source_rate, layout="mono")]
        if self._speed != 1:
            tempos = [self._speed] if self._speed >= MIN_TEMPO else [MIN_TEMPO, self._speed / MIN_TEMPO]
            nodes += [graph.add("atempo", str(tempo)) for tempo in tempos]
        nodes.append(graph.add("aformat", f"sample_fmts=flt:sample_rates={self._rate}"))
        graph.link_nodes(*nodes, graph.add("abuffersink")).configure()
        return graph

    def _encode(self, pcm: np.ndarray) -> bytes:
        match self._encoding:
            case "pcm_s16le":
                return to_s16le(pcm)
            case "pcm_f32le":
                return to_f32le(pcm)
            case "mulaw" | "alaw":
                return _g711_table(self._encoding)[np.frombuffer(to_s16le(pcm), "<u2")].tobytes()
            case format:
                self._encoder = self._encoder or StreamingEncoder(format, self._rate)
                return self._encoder.encode(pcm)


@cache
def _g711_table(law: str) -> np.ndarray:
    """FFmpeg's byte for each 16-bit sample."""
    codec = av.CodecContext.create(f"pcm_{law}", "w")
    assert isinstance(codec, av.AudioCodecContext)
    codec.sample_rate, codec.layout, codec.format = SAMPLE_RATE, "mono", "s16"
    frame = av.AudioFrame.from_ndarray(np.arange(2**16, dtype=np.uint16).view(np.int16)[None], "s16", "mono")
    frame.sample_rate = SAMPLE_RATE
    return np.frombuffer(b"".join(map(bytes, codec.encode(frame))), np.uint8)
