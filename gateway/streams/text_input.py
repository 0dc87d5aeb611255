"""Text as a stream's input: words go to the engine, and each comes back with its time."""

from collections import deque
from typing import NamedTuple

from ...common.errors import RequestError
from ...common.turns import Steps
from ...engine.interface.slots import FRAME_SECONDS, Pause, WordTime
from ..settings import Settings
from ..text.front_end import FrontEnd, Parts, Piece, TextOptions
from .caller import Caller
from .events import EVENTS_AT_ONCE, MARK_COST, EventQueue, Flushed, Spoken
from .packed_queue import PackedQueue
from .segments import Segment, Segments

SPOKEN_CHARACTERS_PER_COST = 8
# A piece's text, how it is spoken, its number of words, whether they are silent, and its cost. It is a plain
# tuple, since that is several times quicker to pack.
_Untimed = tuple[str, str, int, bool, int]


class _Flush(NamedTuple):
    cuts: int  # that must be reached
    is_confirmed: bool


class TextInput:
    """Each method that takes input returns steps, which must be finished before the next is begun."""

    def __init__(self, segments: Segments, options: TextOptions, settings: Settings, caller: Caller) -> None:
        limit = settings.max_queued_text
        self.frame_seconds = FRAME_SECONDS
        # The one more is for the space after the last word.
        too_much = f"more than {limit} characters are waiting to be spoken"
        self.events = EventQueue(limit + 1, too_much, self.frame_seconds, caller)
        self.fade_seconds = settings.fade
        self.has_ended = False
        self.deliveries = 0  # of text that was not blank
        self._segments, self._settings = segments, settings
        self._front_end = FrontEnd(options)
        # A piece waits here for its words' times, and a flush for its audio.
        self._unannounced: PackedQueue[_Untimed | _Flush] = PackedQueue()
        self._times: deque[WordTime] = deque()  # of the unannounced pieces' words so far
        self._last_stop_s = 0.0

    # From the client

    def add_text(self, delta: str) -> Steps[None]:
        if delta and not delta.isspace():
            self._note_delivery()
        yield from self._add(self._front_end.read(delta))

    def add_tokens(self, tokens: tuple[int, ...], text: str) -> Steps[None]:
        self._note_delivery()
        yield from self._add(self._front_end.read_tokens(tokens, text))

    def flush(self, confirm: bool = True) -> Steps[None]:
        """With `confirm`, a `Flushed` event follows the audio."""
        yield from self._add(self._front_end.flush())
        if self._segments.cut() or confirm:
            self.events.charge(MARK_COST if confirm else 0)
            self._unannounced.append(_Flush(self._segments.cuts, confirm))
        self.announce()

    def end(self) -> Steps[None]:
        yield from self.flush(confirm=False)
        self.has_ended = True

    def _note_delivery(self) -> None:
        if self.has_ended:
            raise RequestError("text came after the end of the text")
        self.deliveries += 1

    def _add(self, parts: Parts) -> Steps[None]:
        for part in parts:
            if part is None:
                yield
            elif isinstance(part, Pause):
                self.events.charge(MARK_COST)
                self._segments.add(part)
            else:
                self.events.charge(cost := _cost(part))
                self._unannounced.append((part.text, part.spoken, len(part.words), part.is_silent, cost))
                if not part.words:
                    self.announce()
                for word in part.words:
                    self._segments.add(word)
                    yield

    # When the client falls silent

    @property
    def is_idle(self) -> bool:
        return not (self._segments.current or self._segments.unsent or self._front_end.holds_text)

    @property
    def stall_delay(self) -> float | None:
        segment, settings = self._segments.current, self._settings
        if segment is not None and not segment.has_ended:
            is_stalled = segment.is_starved
        else:
            is_stalled = not self._segments.unsent and self._front_end.holds_text
        if not is_stalled:
            return None
        return settings.flush_after_sentence if self._front_end.ends_sentence else settings.flush_after_word

    def on_stalled(self) -> Steps[None]:
        return self.flush(confirm=False)

    def check_whole(self) -> None:
        pass

    # From the engine

    def on_frame(self, flags: int) -> None:
        pass

    def on_word(self, time: WordTime) -> None:
        segment = self._segments.current
        assert segment is not None
        segment.on_word_timed()
        if segment.timed_words > segment.known_words:
            if offset := segment.first_frame * self.frame_seconds:
                time = WordTime(offset + time.start_s, offset + time.stop_s)
            self._times.append(time)
            self.announce()

    def on_segment_finished(self, segment: Segment) -> None:
        self.events.refund(segment.pauses * MARK_COST)
        self.announce()

    def announce(self) -> None:
        unannounced, times = self._unannounced, self._times
        for _ in range(EVENTS_AT_ONCE):
            if not unannounced:
                return
            if not isinstance(first := unannounced.first, _Flush):
                text, spoken, words, is_silent, cost = first
                if len(times) < words:
                    return
                start_s = stop_s = times[0].start_s if words else self._last_stop_s
                for _ in range(words):
                    stop_s = times.popleft().stop_s
                self._last_stop_s = start_s if is_silent else stop_s
                self.events.put(Spoken(text, spoken, start_s, self._last_stop_s), cost)
            elif self._segments.cuts_reached < first.cuts:
                return
            elif first.is_confirmed:
                self.events.put(Flushed(), MARK_COST)
            unannounced.pop_first()
        self.events.has_more_to_come = True


def _cost(piece: Piece) -> int:
    """Its characters and a space. A respelling or a list of tokens can be much longer than its text."""
    entries = 0
    for word in piece.words:
        entries += len(word.tokens) if word.tokens else 1
    return max(len(piece.text), entries, len(piece.spoken) // SPOKEN_CHARACTERS_PER_COST) + 1
