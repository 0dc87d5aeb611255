"""Text as a stream's input: words go to the engine, and each comes back with its time."""

from collections import deque
from collections.abc import Iterable

from ...common.errors import RequestError
from ...engine.interface.slots import FRAME_SECONDS, Pause, WordTime
from ..settings import Settings
from ..text.front_end import FrontEnd, Piece, TextOptions
from .events import MARK_COST, EventQueue, Flushed, Spoken
from .segments import Segment, SegmentEnd, Segments


class TextInput:
    def __init__(self, segments: Segments, options: TextOptions, settings: Settings) -> None:
        limit = settings.max_queued_text
        # The one more is for the space after the last word.
        self.events = EventQueue(limit + 1, f"more than {limit} characters are waiting to be spoken")
        self.frame_seconds = FRAME_SECONDS
        self.fade_seconds = settings.fade
        self.has_ended = False
        self.deliveries = 0  # of text that was not blank
        self._segments, self._settings = segments, settings
        self._front_end = FrontEnd(options)
        # A piece, with its cost, waits here for its words' times. A flush, and whether to confirm it, waits
        # for its audio.
        self._unannounced: deque[tuple[Piece, int] | tuple[SegmentEnd, bool]] = deque()
        self._times: list[WordTime] = []  # of the first unannounced piece's words so far
        self._last_stop_s = 0.0

    # From the client

    def add_text(self, delta: str) -> None:
        if delta.strip():
            self._note_delivery()
        if parts := self._front_end.feed(delta):
            self._add(parts)

    def add_tokens(self, tokens: tuple[int, ...], text: str) -> None:
        self._note_delivery()
        self._add(self._front_end.feed_tokens(tokens, text))

    def flush(self, confirm: bool = True) -> None:
        """With `confirm`, a `Flushed` event follows the audio."""
        self._add(self._front_end.flush())
        end = self._segments.cut()
        if end or confirm:
            self._unannounced.append((end or SegmentEnd(is_reached=True), confirm))
            self.events.charge(MARK_COST if confirm else 0)
        self._announce()

    def end(self) -> None:
        self.flush(confirm=False)
        self.has_ended = True

    def _note_delivery(self) -> None:
        if self.has_ended:
            raise RequestError("text came after the end of the text")
        self.deliveries += 1

    def _add(self, parts: Iterable[Piece | Pause]) -> None:
        for part in parts:
            if isinstance(part, Pause):
                self._segments.unsent.append(part)
                self.events.charge(MARK_COST)
            else:
                self._segments.unsent.extend(part.words)
                self._unannounced.append((part, cost := _cost(part)))
                self.events.charge(cost)
                if not part.words:
                    self._announce()

    # When the client falls silent

    @property
    def is_idle(self) -> bool:
        return not (self._segments.current or self._segments.unsent or self._front_end.holds_text)

    @property
    def stall_delay(self) -> float | None:
        segment, settings = self._segments.current, self._settings
        if segment is not None and segment.end is None:
            is_stalled = segment.is_starved
        else:
            is_stalled = not self._segments.unsent and self._front_end.holds_text
        if not is_stalled:
            return None
        return settings.flush_after_sentence if self._front_end.ends_sentence else settings.flush_after_word

    def on_stalled(self) -> None:
        self.flush(confirm=False)

    def check_whole(self) -> None:
        pass

    # From the engine

    def on_frame(self, flags: int) -> None:
        pass

    def on_word(self, time: WordTime) -> None:
        segment = self._segments.current
        assert segment is not None
        segment.untimed_words -= 1
        segment.timed_words += 1
        if segment.timed_words > segment.known_words:
            if offset := segment.first_frame * self.frame_seconds:
                time = WordTime(offset + time.start_s, offset + time.stop_s)
            self._times.append(time)
            self._announce()

    def on_segment_finished(self, segment: Segment) -> None:
        self.events.refund(segment.pauses * MARK_COST)
        self._announce()

    def _announce(self) -> None:
        unannounced = self._unannounced
        while unannounced:
            first, detail = unannounced[0]
            if isinstance(first, Piece):
                times = self._times
                if len(times) != len(first.words):
                    return
                start_s = times[0].start_s if times else self._last_stop_s
                self._last_stop_s = start_s if first.is_silent else times[-1].stop_s
                self.events.put(Spoken(first.text, first.spoken, start_s, self._last_stop_s), detail)
                times.clear()
            elif not first.is_reached:
                return
            elif detail:
                self.events.put(Flushed(), MARK_COST)
            unannounced.popleft()


def _cost(piece: Piece) -> int:
    """Its characters and a space. A respelling or a list of tokens can be much longer than its text."""
    entries = 0
    for word in piece.words:
        entries += len(word.tokens) if word.tokens else 1
    return max(len(piece.text), entries) + 1
