"""What a stream gives its session: frames, and the events between them. They wait in one queue."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from ...common.errors import RequestError
from ...engine.interface.slots import IS_EOS
from ..audio.tick_audio import Frame
from .caller import AUDIO_BYTES_PER_SECOND, WAITING_CHARACTER_BYTES, Caller
from .packed_queue import PackedQueue

MARK_COST = 16  # what a pause or a flush counts for against a stream's limit, in characters
# Thousands of silent pieces or flushes can wait behind one word. The rest follow as these are taken.
EVENTS_AT_ONCE = 128
COST_PER_BATCH = 1024  # A dialect may have work to do for each character of a word.


@dataclass(slots=True)
class Spoken:
    text: str  # as the client wrote it
    spoken: str  # as the model got it
    start_s: float
    stop_s: float


@dataclass(frozen=True, slots=True)
class Starved:
    """The slot has begun to wait for words."""


@dataclass(frozen=True, slots=True)
class Flushed:
    """All that came before the client's flush is in earlier events."""


Event = Spoken | Starved | Flushed


class Batch(NamedTuple):
    """Only its last frame can end a segment, and then no event follows that frame."""

    pcm: list[Frame]
    flags: list[int]  # of each frame
    events: list[tuple[int, Event]]  # each with the number of these frames that come before it


class EventQueue:
    """A stream's input counts against its limit from its arrival until its event is taken.

    So the limit bounds the events of a client that does not read, as well as the input that is waiting.
    """

    def __init__(
        self,
        limit: int,
        too_much: str,
        frame_seconds: float,
        caller: Caller,
        unit_bytes: int = WAITING_CHARACTER_BYTES,
    ) -> None:
        """`unit_bytes` is what a cost of 1 counts for against the caller's budget."""
        # Frames are kept in plain lists, since an object for each would cost more than its samples do.
        self.pcm: list[Frame] = []
        self.frames_taken = 0
        self.has_more_to_come = False  # The input has stopped at `EVENTS_AT_ONCE`.
        self._flags: list[int] = []
        # These count frames from the stream's start.
        self._events: PackedQueue[tuple[int, Event, int]] = PackedQueue()  # the frames before it, its cost
        self._segment_ends: deque[int] = deque()
        self._charged, self._limit, self._too_much = 0, limit, too_much
        self._input, self._audio, self._unit_bytes = caller.input, caller.audio, unit_bytes
        self._frame_bytes = round(frame_seconds * AUDIO_BYTES_PER_SECOND)

    def __bool__(self) -> bool:
        return bool(self.pcm or self._events)

    @property
    def is_half_full(self) -> bool:
        return 2 * self._charged > self._limit

    def charge(self, cost: int) -> None:
        if self._charged + cost > self._limit:
            raise RequestError(self._too_much, "limit")
        self._input.charge(cost * self._unit_bytes)
        self._charged += cost

    def refund(self, cost: int) -> None:
        self._charged -= cost
        self._input.add(-cost * self._unit_bytes)

    def put(self, event: Event, cost: int = 0) -> None:
        """`cost` has been charged, and is refunded when the event is taken."""
        self._events.append((self.frames_taken + len(self.pcm), event, cost))

    def put_frame(self, pcm: Frame, flags: int) -> None:
        self.pcm.append(pcm)
        self._flags.append(flags)
        self._audio.add(self._frame_bytes)
        if flags & IS_EOS:
            self._segment_ends.append(self.frames_taken + len(self.pcm))

    def take(self, most_frames: int, most_events: int) -> Batch:
        """The oldest frames, up to the end of a segment, and the events that are next to them."""
        start, ends = self.frames_taken, self._segment_ends
        stop = start + min(most_frames, len(self.pcm))
        events_until = stop
        if ends and ends[0] <= stop:
            stop, events_until = ends[0], ends[0] - 1
        events: list[tuple[int, Event]] = []
        taken_cost = 0
        while self._events and (position := self._events.first[0]) <= events_until:
            if len(events) == most_events or taken_cost >= COST_PER_BATCH:
                stop = position
                break
            _, event, cost = self._events.pop_first()
            events.append((position - start, event))
            self.refund(cost)
            taken_cost += cost
        if ends and ends[0] == stop:
            ends.popleft()
        count, self.frames_taken = stop - start, stop
        batch = Batch(self.pcm[:count], self._flags[:count], events)
        del self.pcm[:count], self._flags[:count]
        self._audio.add(-count * self._frame_bytes)
        return batch

    def clear(self) -> None:
        self.refund(self._charged)
        self._audio.add(-len(self.pcm) * self._frame_bytes)
        for each in (self.pcm, self._flags, self._events, self._segment_ends):
            each.clear()
