"""A stream's side of the engine: its input, cut into segments and sent as commands.

A model may hold back its last words until its input ends. So a flush ends the input, which drains the slot
and frees it. Later input starts a new segment, in a new slot, on the same clock.
"""

import secrets
from collections import deque
from dataclasses import dataclass, field

from ...engine.interface.messages import Command, EndInput, OpenSlot, Push
from ...engine.interface.slots import Entry, Pause, Sampling, SpeakerVoices, Word

# A long text goes to the engine in parts, so that it never holds up a tick.
ENTRIES_PER_PUSH = 64
MAX_REWINDS = 2  # The stream itself may be what stops the engine.


@dataclass(slots=True)
class SegmentEnd:
    is_reached: bool = False  # All the audio before it has been made.


@dataclass(slots=True)
class Segment:
    first_frame: int
    seed: int
    known_words: int = 0  # whose times came before it was rewound
    rewinds: int = 0
    sent: list[Entry | SegmentEnd] | None = field(default_factory=list)  # kept until its first frame
    timed_words: int = 0
    untimed_words: int = 0
    entries: int = 0
    pauses: int = 0
    end: SegmentEnd | None = None  # once the engine has been told
    is_starved: bool = False
    told_starved_at: int | None = None  # the stream's frames when the client was last told
    is_held: bool = False


class Segments:
    def __init__(self, id: int, sampling: Sampling) -> None:
        self.unsent: deque[Entry | SegmentEnd] = deque()
        self.current: Segment | None = None  # It has a slot.
        self.frames_made = 0  # in all segments
        self._id, self._sampling = id, sampling
        self._rewound: Segment | None = None

    def cut(self) -> SegmentEnd | None:
        """Ends the segment that the latest input belongs to. Returns `None` if no segment is open."""
        if self.unsent:
            is_open = not isinstance(self.unsent[-1], SegmentEnd)
        else:
            is_open = self.current is not None and self.current.end is None
        if not is_open:
            return None
        self.unsent.append(end := SegmentEnd())
        return end

    def begin(self, voices: SpeakerVoices, background: bool, speed: float) -> OpenSlot:
        seed = secrets.randbits(64) if self._sampling.seed is None else self._sampling.seed
        self.current, self._rewound = self._rewound or Segment(self.frames_made, seed), None
        sampling = self._sampling.model_copy(update={"seed": self.current.seed})
        return OpenSlot(self._id, voices, sampling, background, speed)

    def rewind(self) -> bool:
        """Take back a segment that has yet to be heard. Its seed keeps the word times that were sent true."""
        segment = self.current
        if segment is None or segment.sent is None or segment.rewinds == MAX_REWINDS:
            return False
        self.unsent.extendleft(reversed(segment.sent))
        known = max(segment.known_words, segment.timed_words)
        self._rewound = Segment(segment.first_frame, segment.seed, known, segment.rewinds + 1)
        self.current = None
        return True

    def take_commands(self) -> list[Command]:
        """As much of the unsent input as the current segment should have now."""
        segment, unsent = self.current, self.unsent
        if segment is None or segment.end is not None or not unsent:
            return []
        if segment.untimed_words >= ENTRIES_PER_PUSH and not segment.is_starved:
            return []
        entries: list[Entry] = []
        segment.is_starved = False
        while unsent and len(entries) < ENTRIES_PER_PUSH and segment.end is None:
            entry = unsent.popleft()
            if segment.sent is not None:
                segment.sent.append(entry)
            if isinstance(entry, SegmentEnd):
                segment.end = entry
            else:
                entries.append(entry)
                segment.untimed_words += isinstance(entry, Word)
                segment.pauses += isinstance(entry, Pause)
        segment.entries += len(entries)
        commands: list[Command] = [Push(self._id, entries)] if entries else []
        return [*commands, EndInput(self._id)] if segment.end else commands

    def finish(self) -> Segment:
        segment, self.current = self.current, None
        assert segment is not None and segment.end is not None
        segment.end.is_reached = True
        return segment

    def abandon(self) -> None:
        self.current = None
        self.unsent.clear()
