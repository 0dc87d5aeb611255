"""Feeds one slot's words to the model. The model only chooses when the next word starts."""

from collections import deque
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ...voices.errors import RequestError

NOTHING, NEW_WORD, BOS, PAD = -1, 0, 1, 3
MAX_QUEUED_ENTRIES = 100_000


@dataclass(frozen=True)
class Pacing:
    lookahead: int  # words by which the second text stream leads; 0 if there is none
    initial_padding: int  # steps before the first word
    max_padding: int  # steps after which the next word must start
    padding_between: int  # steps that must pass after a word's tokens


class _Entry(NamedTuple):
    tokens: tuple[int, ...]  # none for a pause
    hold: int  # steps for which nothing else may start
    is_word: bool


class Move(NamedTuple):
    """A step's text input, and the feeder's state once that step is taken."""

    main: int
    second: int
    spelling: tuple[int, ...]  # the rest of the current word
    preview: tuple[int, ...]  # tokens waiting for the second stream
    hold: int
    patience: int  # steps until the next word must start
    advances: bool = False  # The step starts the next entry, or finds that there is none.


class Feeder:
    """Offers two moves per step, one for each thing that the model may ask for. The device picks between
    them, so that a tick need not stop between the backbone and the depth model."""

    def __init__(self, pacing: Pacing) -> None:
        self.step = 0
        self.text_ended = False
        self.end_step: int | None = None  # when the model asked for a word past the last
        self._pacing = pacing
        self._entries: deque[_Entry] = deque()
        self._words: deque[tuple[int, ...]] = deque()  # the entries that have tokens
        self._last = Move(PAD, NOTHING, (), (), pacing.initial_padding, pacing.initial_padding)
        self._word_start: int | None = None

    def add_word(self, tokens: tuple[int, ...]) -> None:
        between = self._pacing.padding_between
        self._add(_Entry(tokens, len(tokens) + between - 1 if between else 0, is_word=True))
        if tokens:
            self._words.append(tokens)

    def add_pause(self, steps: int) -> None:
        self._add(_Entry((), steps, is_word=False))

    def _add(self, entry: _Entry) -> None:
        if self.text_ended:
            raise RequestError("text came after the end of the text")
        if len(self._entries) >= MAX_QUEUED_ENTRIES:
            raise RequestError(f"more than {MAX_QUEUED_ENTRIES} words are queued", "limit")
        self._entries.append(entry)

    @property
    def can_step(self) -> bool:
        """False while a word that has yet to arrive could change the step."""
        return self.text_ended or self._must_wait or len(self._words) > self._pacing.lookahead

    @property
    def _must_wait(self) -> bool:
        return bool(self._last.spelling) or self._last.hold > 0

    def moves(self) -> tuple[Move, Move]:
        """The move if the model asks to wait, and the move if it asks for a word."""
        wait = self._wait(self._last.hold)
        if self._must_wait:
            return wait, wait
        advance = self._advance()
        return (wait if self._last.patience > 0 else advance), advance

    def take(self, move: Move) -> tuple[bool, tuple[int, int] | None]:
        """Returns whether an entry started, and the first and last step of the word that this ended."""
        step, self._last = self.step, move
        self.step += 1
        if not move.advances:
            return False, None
        ended = None if self._word_start is None else (self._word_start, step)
        entry = self._entries.popleft() if self._entries else None
        self._word_start = step if entry and entry.is_word else None
        if entry is None and self.end_step is None:
            self.end_step = step
        if entry and entry.tokens:
            self._words.popleft()
        return entry is not None, ended

    def _wait(self, hold: int, advances: bool = False) -> Move:
        last = self._last
        main = last.spelling[0] if last.spelling else PAD
        return self._move(main, last.spelling[1:], last.preview, hold - 1, last.patience - 1, advances)

    def _advance(self) -> Move:
        last, lookahead = self._last, self._pacing.lookahead
        if not self._entries:
            if lookahead and self.end_step is None:
                return self._move(NEW_WORD, (), last.preview, 0, last.patience, advances=True)
            return self._wait(0, advances=True)
        entry = self._entries[0]
        if not entry.tokens:
            return self._wait(entry.hold, advances=True)
        ahead = next(islice(self._words, lookahead, None), ()) if lookahead else ()
        patience = self._pacing.max_padding
        return self._move(NEW_WORD, entry.tokens, last.preview + ahead, entry.hold, patience, advances=True)

    def _move(
        self,
        main: int,
        spelling: tuple[int, ...],
        preview: tuple[int, ...],
        hold: int,
        patience: int,
        advances: bool,
    ) -> Move:
        second = NOTHING
        if self._pacing.lookahead and main == NEW_WORD:
            # The marker goes on the second stream, so that the word starts at once on the first.
            main, second, spelling = spelling[0] if spelling else PAD, NEW_WORD, spelling[1:]
        elif preview:
            second, preview = preview[0], preview[1:]
        return Move(main, second, spelling, preview, hold, patience, advances)
