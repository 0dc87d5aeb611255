"""A stream's side of the engine: its input, cut into segments and sent as commands.

A model may hold back its last words until its input ends. So a flush ends the input, which drains the slot
and frees it. Later input starts a new segment, in a new slot, on the same clock.

A long text goes to the engine a sentence at a time. It then never holds up a tick, and its segment can be
ended at short notice when another stream needs the slot.
"""

import math
import secrets
from collections import deque
from dataclasses import dataclass, field

from ...common.sentences import ends_sentence
from ...engine.interface.messages import Command, EndInput, OpenSlot, Push
from ...engine.interface.slots import Entry, Pause, Sampling, SpeakerVoices, Word
from .packed_queue import PackedQueue

ENTRIES_PER_PUSH = 64
# The words that the engine has in hand: at least, at most in order to finish a sentence, and at most in order
# to finish the segment. Its end tells the engine how long the segment is, which raises the capacity.
LEAST_AHEAD, AHEAD_IN_SENTENCE, AHEAD_TO_END = 10, 40, 64
CHARACTERS_PER_WORD, TOKENS_PER_WORD, FRAMES_PER_WORD = 16, 4, 4  # Longer words and pauses count as several.
MAX_REWINDS = 2  # The stream itself may be what stops the engine.


@dataclass(slots=True)
class Segment:
    first_frame: int
    seed: int
    known_words: int = 0  # whose times came before it was rewound
    rewinds: int = 0
    sent: list[Entry] | None = field(default_factory=list)  # kept until its first frame
    last_sent: Entry | None = None
    timed_words: int = 0
    untimed: deque[int] = field(default_factory=deque)  # how many words each counts as
    words_ahead: int = 0  # their sum
    pauses_end_at: int = 0  # the earliest frame of the stream at which the pauses that were sent can be over
    entries: int = 0
    pauses: int = 0
    has_ended: bool = False  # The engine has been told.
    is_starved: bool = False
    told_starved_at: int | None = None  # the stream's frames when the client was last told
    is_held: bool = False

    def on_word_timed(self) -> None:
        self.words_ahead -= self.untimed.popleft()
        self.timed_words += 1

    @property
    def is_between_phrases(self) -> bool:
        last = self.last_sent
        return isinstance(last, Pause) or (isinstance(last, Word) and ends_sentence(last.text))


class Segments:
    def __init__(self, id: int, sampling: Sampling) -> None:
        self.unsent: PackedQueue[Entry] = PackedQueue()
        self.current: Segment | None = None  # It has a slot.
        self.frames_made = 0  # in all segments
        self.cuts = self.cuts_reached = 0  # A cut is reached once all the audio before it has been made.
        self.gives_way = False  # The segment ends as soon as it can, and the next waits for a slot again.
        self.has_seed = sampling.seed is not None
        self._id, self._sampling = id, sampling
        self._rewound: Segment | None = None
        # These count entries from the stream's start.
        self._added = self._sent = self._closed_at = 0
        self._cut_at: deque[int] = deque()  # for each cut that has not been reached

    @property
    def is_far_from_sent(self) -> bool:
        return self._added - self._sent > AHEAD_TO_END

    def add(self, entry: Entry) -> None:
        self.unsent.append(entry)
        self._added += 1

    def cut(self) -> bool:
        """Ends the segment that the latest input belongs to. Returns whether one was open."""
        if is_open := self._added > self._closed_at:
            self._closed_at = self._added
            self._cut_at.append(self._added)
            self.cuts += 1
        return is_open

    def begin(self, voices: SpeakerVoices, background: bool, speed: float) -> OpenSlot:
        seed = secrets.randbits(64) if self._sampling.seed is None else self._sampling.seed
        self.current, self._rewound = self._rewound or Segment(self.frames_made, seed), None
        self.gives_way = False
        sampling = self._sampling.model_copy(update={"seed": self.current.seed})
        return OpenSlot(self._id, voices, sampling, background, speed)

    def rewind(self) -> bool:
        """Take back a segment that has yet to be heard. Its seed keeps the word times that were sent true."""
        segment = self.current
        if segment is None or segment.sent is None or segment.rewinds == MAX_REWINDS:
            return False
        self.unsent.put_back(segment.sent)
        self._sent -= len(segment.sent)
        known = max(segment.known_words, segment.timed_words)
        self._rewound = Segment(segment.first_frame, segment.seed, known, segment.rewinds + 1)
        self.current = None
        return True

    def take_commands(self) -> list[Command]:
        """As much of the unsent input as the current segment should have now."""
        segment = self.current
        if segment is None or segment.has_ended:
            return []
        cut_at = self._cut_at[0] if self._cut_at else math.inf
        entries: list[Entry] = []
        # An engine that has asked for more cannot go on with what it has, however much that is.
        useless = self._ahead(segment) if segment.is_starved else 0
        while self._sent < min(cut_at, self._added) and len(entries) < ENTRIES_PER_PUSH:
            if not self._wants_more(segment, self._ahead(segment) - useless, cut_at - self._sent):
                break
            entries.append(self._send_next(segment))
        segment.has_ended = self._sent == cut_at or (self.gives_way and self._may_end_early(segment, entries))
        segment.is_starved &= not (entries or segment.has_ended)
        commands: list[Command] = [Push(self._id, entries)] if entries else []
        return [*commands, EndInput(self._id)] if segment.has_ended else commands

    def _ahead(self, segment: Segment) -> int:
        return segment.words_ahead + max(0, segment.pauses_end_at - self.frames_made) // FRAMES_PER_WORD

    def _wants_more(self, segment: Segment, ahead: int, until_cut: float) -> bool:
        if not self.gives_way and (ahead < LEAST_AHEAD or ahead + until_cut <= AHEAD_TO_END):
            return True
        return ahead < AHEAD_IN_SENTENCE and not segment.is_between_phrases

    def _may_end_early(self, segment: Segment, pushing: list[Entry]) -> bool:
        has_run_out = segment.is_starved and not pushing
        return segment.is_between_phrases or has_run_out or self._ahead(segment) >= AHEAD_IN_SENTENCE

    def _send_next(self, segment: Segment) -> Entry:
        segment.last_sent = entry = self.unsent.pop_first()
        self._sent += 1
        segment.entries += 1
        if segment.sent is not None:
            segment.sent.append(entry)
        if isinstance(entry, Word):
            words = 1 + max(
                len(entry.text) // CHARACTERS_PER_WORD, len(entry.tokens or ()) // TOKENS_PER_WORD
            )
            segment.untimed.append(words)
            segment.words_ahead += words
        elif isinstance(entry, Pause):
            segment.pauses += 1
            segment.pauses_end_at = max(segment.pauses_end_at, self.frames_made) + entry.frames
        return entry

    def finish(self) -> Segment:
        segment, self.current = self.current, None
        assert segment is not None and segment.has_ended
        self._closed_at = max(self._closed_at, self._sent)
        if self._cut_at and self._cut_at[0] == self._sent:
            self._cut_at.popleft()
            self.cuts_reached += 1
        return segment

    def abandon(self) -> None:
        self.current = None
        self.unsent.clear()
        self._sent = self._added
