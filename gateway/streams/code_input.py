"""A codec's codes as a stream's input. They form one segment, so that no stall or flush leaves a seam."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.errors import RequestError
from ...common.turns import Steps
from ...engine.interface.code_format import CodeFormat, CodeReader
from ...engine.interface.slots import IS_EOS, Codes, Flag
from ..settings import Settings
from .caller import WAITING_CHARACTER_BYTES, Caller
from .events import EVENTS_AT_ONCE, MARK_COST, EventQueue, Flushed
from .segments import Segment, Segments

ROWS_PER_STEP = 1024  # frames, or flat ids
# A frame with no samples, which only makes the converter give up what it holds.
DRAIN = np.empty(0, np.float32), int(Flag.HAS_PCM | Flag.IS_EOS)


@dataclass(frozen=True)
class CodeOptions:
    format: CodeFormat
    id_offset: int | None = None


class CodeInput:
    """A frame that is waiting counts against the limit as one character of text does."""

    def __init__(self, segments: Segments, options: CodeOptions, settings: Settings, caller: Caller) -> None:
        limit = settings.max_queued_text
        self.frame_seconds = options.format.frame_seconds
        too_much = f"more than {limit} frames are waiting to be decoded"
        # A frame's codes take four bytes each, which may be more than a character counts for.
        unit_bytes = max(WAITING_CHARACTER_BYTES, 4 * len(options.format.sizes))
        self.events = EventQueue(limit, too_much, self.frame_seconds, caller, unit_bytes)
        self.fade_seconds = 0.0
        self.has_ended = False
        self.deliveries = 0  # of whole frames
        self._segments, self._patience = segments, settings.idle_timeout
        self._reader = CodeReader(options.format, options.id_offset)
        self._frames_received = self._frames_drained = 0
        self._has_stalled = False
        self._flushes: deque[int] = deque()  # the number of frames before each

    # From the client

    def add_codes(self, codes: list[Any] | np.ndarray) -> Steps[None]:
        """A client's list, or frames that have been checked."""
        if isinstance(codes, list) and len(codes) > ROWS_PER_STEP:
            for start in range(0, len(codes), ROWS_PER_STEP):
                yield from self.add_codes(codes[start : start + ROWS_PER_STEP])
            return
        frames = self._reader.read(codes, by_frame=True) if isinstance(codes, list) else codes
        if self.has_ended:
            raise RequestError("codes came after the end")
        if len(frames):
            self.events.charge(len(frames))
            self.deliveries += 1
            self._frames_received += len(frames)
            self._segments.add(Codes(frames))
        yield

    def flush(self) -> Steps[None]:
        self.events.charge(MARK_COST)
        self._flushes.append(self._frames_received)
        self.announce()
        yield

    def end(self) -> Steps[None]:
        self._segments.cut()
        self.has_ended = True
        yield

    # When the client falls silent

    @property
    def is_idle(self) -> bool:
        return self._segments.frames_made >= self._frames_received

    @property
    def stall_delay(self) -> float | None:
        """Other contexts can keep its socket alive, so the socket's timeout would not free its slot."""
        segment = self._segments.current
        return self._patience if segment and segment.is_starved and not self.has_ended else None

    def on_stalled(self) -> Steps[None]:
        self._has_stalled = True
        return self.end()

    def check_whole(self) -> None:
        if self._has_stalled:
            raise RequestError(f"no codes came for {self._patience:g} s", "limit")
        self._reader.finish()

    # From the engine

    def on_frame(self, flags: int) -> None:
        self.events.refund(1)
        if flags & IS_EOS:
            self._frames_drained = self._segments.frames_made
        self.announce()

    def on_segment_finished(self, segment: Segment) -> None:
        self._drain()

    def announce(self) -> None:
        for _ in range(EVENTS_AT_ONCE):
            if not self._flushes or self._flushes[0] > self._segments.frames_made:
                return
            self._flushes.popleft()
            self._drain()
            self.events.put(Flushed(), MARK_COST)
        self.events.has_more_to_come = True

    def _drain(self) -> None:
        if self._frames_drained < self._segments.frames_made:
            self._frames_drained = self._segments.frames_made
            self.events.put_frame(*DRAIN)
