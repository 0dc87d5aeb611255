"""Turns a stream's frames into the speed, rate and encoding that its client asked for."""

from contextlib import suppress
from functools import cache
from typing import NamedTuple, cast

import av
import av.filter
import numpy as np

from ...common.garbage import break_cycles_of
from ...engine.interface.slots import SAMPLE_RATE
from .encoding import (
    COMPRESSED,
    StreamingEncoder,
    audio_frame,
    opus_padding,
    to_f32le,
    to_s16le,
)
from .format import AudioFormat
from .output_clock import Anchor
from .tick_audio import Frame

MIN_TEMPO = 0.5  # of one filter
MP3_GRANULE = 576  # samples


class Frames(NamedTuple):
    pcm: list[Frame]  # All but the last have the same length. They are bytes only if `takes_s16le`.
    ends_segment: bool = False
    ends_stream: bool = False


class Converted(NamedTuple):
    parts: list[bytes]  # One for each frame. It may be empty while the filters fill.
    seconds: float  # of all the output so far
    anchor: Anchor


class Converter:
    """Filters keep their state from frame to frame, so a segment comes out as if converted whole."""

    def __init__(self, format: AudioFormat, source_rate: int = SAMPLE_RATE) -> None:
        self._format, self._source_rate = format, source_rate
        self._encoding, self._rate, self._speed = format.encoding, format.coded_rate, format.speed
        # Frames that are 16-bit PCM already are then passed on as they are.
        self.takes_s16le = format == AudioFormat("pcm_s16le", source_rate)
        self._is_slow = format.is_slow
        self._filters: av.filter.Graph | None = None
        self._encoder: StreamingEncoder | None = None
        self._samples_in = self._samples_out = 0
        self._anchor = (0.0, 0.0)

    @property
    def seconds(self) -> float:
        return self._samples_out / self._rate

    def begin(self) -> bytes:
        """For a header that has to be sent on its own. Otherwise it comes with the first audio."""
        if self._encoding not in COMPRESSED:
            return b""
        return self._started_encoder().header()

    def convert(self, pcm: np.ndarray, ends_segment: bool, ends_stream: bool) -> bytes:
        """May return nothing while the filters fill. At a segment's end they hold nothing back."""
        pcm = self._filter(pcm, ends_segment)
        if self._encoding == "opus" and ends_segment and not ends_stream:
            pcm = np.pad(pcm, (0, opus_padding(self._rate, self._samples_out + len(pcm))))
        self._samples_out += len(pcm)
        data = self._encode(pcm) if len(pcm) else b""
        if self._encoding == "mp3" and ends_segment and not ends_stream:
            data += self._push_out()
        if ends_segment:
            self._anchor = (self._samples_in / self._source_rate, self.seconds)
        return data + self.finish() if ends_stream else data

    def _push_out(self) -> bytes:
        """Adds silence until the speech has left the encoder. How much that takes depends on the bit rate."""
        encoder, spoken, data = self._started_encoder(), self._samples_out, b""
        while encoder.samples_written < spoken:
            data += encoder.encode(np.zeros(MP3_GRANULE, np.float32))
            self._samples_out += MP3_GRANULE
        return data

    def _started_encoder(self) -> StreamingEncoder:
        self._encoder = self._encoder or StreamingEncoder(self._encoding, self._rate, self._format.bit_rate)
        return self._encoder

    def convert_all(self, frames: Frames) -> Converted:
        if self.takes_s16le:
            return self._pass_on(frames.pcm)
        pcm, ends = cast(list[np.ndarray], frames.pcm), frames.ends_segment or frames.ends_stream
        run = pcm[:-1] if ends else pcm
        if self._is_slow or len(run) < 2:
            parts = [self.convert(each, False, False) for each in run]
        else:
            parts = self._convert_together(run)
        if ends:
            parts.append(self.convert(pcm[-1], frames.ends_segment, frames.ends_stream))
        return Converted(parts, self.seconds, self._anchor)

    def _pass_on(self, frames: list[Frame]) -> Converted:
        parts = [frame if isinstance(frame, bytes) else to_s16le(frame) for frame in frames]
        self._samples_out += sum(map(len, parts)) // 2
        return Converted(parts, self.seconds, self._anchor)

    def _convert_together(self, run: list[np.ndarray]) -> list[bytes]:
        """In one pass, since a call costs several times more than a frame's samples do.

        The filter's delay shortens only a segment's first frame, so the result is cut up from its end.
        """
        data, width = self.convert(np.concatenate(run), False, False), self._format.sample_bytes
        each = len(run[0]) * self._rate // self._source_rate * width
        first = len(data) - each * (len(run) - 1)
        if first < 0:
            return [b""] * (len(run) - 1) + [data]
        return [data[:first], *[data[start : start + each] for start in range(first, len(data), each)]]

    def finish(self) -> bytes:
        encoder, self._encoder = self._encoder, None
        return encoder.finish() if encoder else b""

    def close(self) -> None:
        """PyAV's graph of filters is a reference cycle that holds 100 KB."""
        if self._filters:
            break_cycles_of(self._filters)
            self._filters = None

    def _filter(self, pcm: np.ndarray, drain: bool) -> np.ndarray:
        start, self._samples_in = self._samples_in, self._samples_in + len(pcm)
        if self._speed == 1 and self._rate == self._source_rate:
            return pcm
        filters = self._filters = self._filters or self._make_filters()
        if len(pcm):
            filters.push(audio_frame(pcm, self._source_rate, start))
        if drain:
            filters.push(None)
        parts = [np.empty(0, np.float32)]
        with suppress(BlockingIOError, EOFError):
            while isinstance(frame := filters.pull(), av.AudioFrame):
                parts.append(frame.to_ndarray()[0])
        if drain:
            self.close()
        return parts[1] if len(parts) == 2 else np.concatenate(parts)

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
            case _:
                return self._started_encoder().encode(pcm)


@cache
def _g711_table(law: str) -> np.ndarray:
    """FFmpeg's byte for each 16-bit sample."""
    codec = av.CodecContext.create(f"pcm_{law}", "w")
    assert isinstance(codec, av.AudioCodecContext)
    codec.sample_rate, codec.layout, codec.format = SAMPLE_RATE, "mono", "s16"
    frame = av.AudioFrame.from_ndarray(np.arange(2**16, dtype=np.uint16).view(np.int16)[None], "s16", "mono")
    frame.sample_rate = SAMPLE_RATE
    return np.frombuffer(b"".join(map(bytes, codec.encode(frame))), np.uint8)
