"""One stream's life, with no I/O: text in, engine commands out; engine results in, events out.

The model holds back its last words until the text ends. So a flush ends the text, which drains the slot and
frees it. Later text starts a new segment, in a new slot, on the same clock.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..engine.messages import Command, End, Hold, Open, Push
from ..engine.sentences import ends_sentence
from ..engine.slots import FRAME_SECONDS, Entry, Pause, Sampling, Voice, Word, WordTime
from ..voices.errors import RequestError
from .settings import MAX_QUEUED_CHARACTERS, Settings
from .text import Piece

# A long text goes to the engine in parts, so that it never holds up a tick.
ENTRIES_PER_PUSH = 64
PAUSE_CHARACTERS = 16  # what a pause counts for in the queue


@dataclass(frozen=True)
class Audio:
    pcm: np.ndarray


@dataclass(frozen=True)
class Spoken:
    text: str
    start_s: float
    stop_s: float


Event = Audio | Spoken


@dataclass
class _Segment:
    start_s: float
    entries: int = 0
    untimed_words: int = 0
    pauses: int = 0
    ended: bool = False
    starved: bool = False
    held: bool = False
    last_word: str = ""


class Stream:
    def __init__(self, id: int, voice: Voice, sampling: Sampling, settings: Settings) -> None:
        self.id = id
        self.error: RequestError | None = None
        self._voice = voice
        self._sampling = sampling
        self._settings = settings
        self._unsent: deque[Entry | None] = deque()  # None is a flush.
        self._queued_characters = 0
        self._pieces: deque[Piece] = deque()  # waiting for their times
        self._times: list[WordTime] = []  # of the first piece's words so far
        self._segment: _Segment | None = None
        self._events: deque[Event] = deque()
        self._has_text = self._text_ended = False
        self._frames_made = self._frames_buffered = 0
        self._last_stop_s = 0.0

    # From the client

    def set_voice(self, voice: Voice) -> None:
        if self._has_text:
            raise RequestError("a voice must come before the text")
        self._voice = voice

    def add(self, parts: Iterable[Piece | Pause]) -> None:
        for part in parts:
            if self._text_ended:
                raise RequestError("text came after the end of the text")
            self._has_text = True
            if isinstance(part, Pause):
                self._unsent.append(part)
                self._queued_characters += PAUSE_CHARACTERS
            else:
                self._unsent.extend(map(Word, part.spoken))
                self._pieces.append(part)
                self._queued_characters += len(part.text) + 1
            if self._queued_characters > MAX_QUEUED_CHARACTERS + 1:  # The last word has no space after it.
                raise RequestError(
                    f"more than {MAX_QUEUED_CHARACTERS} characters are waiting to be spoken", "limit"
                )
        self._announce_pieces()

    def flush(self) -> None:
        is_open = self._unsent[-1] is not None if self._unsent else self._segment and not self._segment.ended
        if is_open:
            self._unsent.append(None)

    def end(self) -> None:
        self.flush()
        self._text_ended = True

    # To the engine

    @property
    def in_slot(self) -> bool:
        return self._segment is not None

    @property
    def wants_slot(self) -> bool:
        return self._segment is None and bool(self._unsent)

    @property
    def flush_delay(self) -> float | None:
        """While the slot lacks words: how long to wait for more before flushing."""
        segment, settings = self._segment, self._settings
        if segment is None or not segment.starved:
            return None
        return (
            settings.flush_after_sentence if ends_sentence(segment.last_word) else settings.flush_after_word
        )

    def begin_segment(self) -> Open:
        self._segment = _Segment(self._frames_made * FRAME_SECONDS)
        return Open(self.id, self._voice, self._sampling)

    def take_commands(self) -> list[Command]:
        segment = self._segment
        if segment is None:
            return []
        commands: list[Command] = []
        if not segment.ended and (segment.starved or segment.untimed_words < ENTRIES_PER_PUSH):
            commands += self._feed(segment)
        # Resuming at half the limit keeps this from flipping on every frame.
        limit = self._settings.max_buffered / (2 if segment.held else 1)
        if (self._frames_buffered * FRAME_SECONDS >= limit) != segment.held:
            segment.held = not segment.held
            commands.append(Hold(self.id, segment.held))
        return commands

    def _feed(self, segment: _Segment) -> list[Command]:
        entries: list[Entry] = []
        while self._unsent and len(entries) < ENTRIES_PER_PUSH and not segment.ended:
            entry = self._unsent.popleft()
            segment.starved = False
            if entry is None:
                segment.ended = True
                continue
            entries.append(entry)
            if isinstance(entry, Word):
                segment.untimed_words += 1
                segment.last_word = entry.text
            else:
                segment.pauses += 1
        segment.entries += len(entries)
        commands: list[Command] = [Push(self.id, entries)] if entries else []
        return [*commands, End(self.id)] if segment.ended else commands

    # From the engine

    def on_frame(self, pcm: np.ndarray) -> None:
        self._events.append(Audio(pcm))
        self._frames_made += 1
        self._frames_buffered += 1

    def on_word(self, time: WordTime) -> None:
        assert self._segment is not None
        self._segment.untimed_words -= 1
        self._times.append(
            WordTime(self._segment.start_s + time.start_s, self._segment.start_s + time.stop_s)
        )
        self._announce_pieces()

    def on_starved(self, entries: int) -> None:
        assert self._segment is not None
        # Entries may have been on their way when the engine said so.
        self._segment.starved = entries == self._segment.entries and not self._segment.ended

    def on_segment_finished(self) -> None:
        assert self._segment is not None
        self._queued_characters -= self._segment.pauses * PAUSE_CHARACTERS
        self._segment = None

    def fail(self, error: RequestError) -> None:
        self.error = self.error or error
        self._segment = None
        self._unsent.clear()
        self._events.clear()

    def _announce_pieces(self) -> None:
        while self._pieces and len(self._times) == len(self._pieces[0].spoken):
            times, self._times = self._times or [WordTime(self._last_stop_s, self._last_stop_s)], []
            self._last_stop_s = times[-1].stop_s
            text = self._pieces.popleft().text
            self._events.append(Spoken(text, round(times[0].start_s, 3), round(times[-1].stop_s, 3)))

    # To the client

    @property
    def generated(self) -> bool:
        """Every event that will ever come has been made."""
        return self._text_ended and self._segment is None and not self._unsent

    @property
    def idle(self) -> bool:
        """Nothing will happen until the client sends more."""
        return not (self._text_ended or self._segment or self._unsent or self._events)

    def peek_event(self) -> Event | None:
        return self._events[0] if self._events else None

    def take_event(self) -> Event:
        event = self._events.popleft()
        if isinstance(event, Audio):
            self._frames_buffered -= 1
        else:  # Counted until now, so that the limit also bounds the events that a client leaves unread.
            self._queued_characters -= len(event.text) + 1
        return event
