"""The host's half of the word feeder: one slot's words, until the device has used them.

The host may launch a step before it has read the one before. So it offers the next two of everything, and the
device skips what that step used.
"""

from collections import deque
from copy import copy
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ....interface.text_tokens import NEW_WORD, NOTHING, PAD

Line = tuple[int, ...] | int  # a word's tokens, or a pause's steps
TextTokens = tuple[int, int]  # a step's token on each of the two text streams


@dataclass(frozen=True)
class Pacing:
    lookahead: int  # words by which the second text stream leads; 0 if there is none
    initial_padding: int  # steps before the first word
    max_padding: int  # steps after which the next word must start
    padding_between: int  # steps that must pass after a word's tokens

    def most_steps(self, line: Line) -> int:
        """The most steps that can pass between the start of this line and the start of the next."""
        return max(line if isinstance(line, int) else len(line) + self.padding_between, self.max_padding) + 1


class Taken(NamedTuple):
    started: bool  # whether a word or a pause started in this step
    ended: tuple[int, int] | None  # the first and last step of the word that it ended, if any


class Choice(NamedTuple):
    """The circumstances in which the model may either wait or start the next entry."""

    after_word: bool
    waited: int  # steps in which it could have started already


@dataclass(slots=True)
class _QueuedLine:
    length: int  # steps that spell it; none for a pause
    hold: int  # steps after its first in which nothing else may start
    is_word: bool = False
    is_end: bool = False
    ahead: int = 0  # tokens of the later word that it lets onto the second stream
    most_steps: int = 0
    goes_on: bool = False


_NO_ENTRY = _QueuedLine(0, 0)
_NOTHING_TAKEN = Taken(False, None)


class WordScript:
    def __init__(self, pacing: Pacing, delay: int = 0) -> None:
        """The text waits for `delay` steps, such as those of a prefix. They are numbered below 0."""
        self.step = -delay  # counts the steps that the device has reported
        self.unreported = 0  # 0 or 1 when a step is offered
        self.text_ended = False
        self.end_step: int | None = None  # when the model asked for a word past the last
        self._pacing = pacing
        self._entries: deque[_QueuedLine] = deque()
        self._words: deque[_QueuedLine] = deque()  # the entries that have tokens
        self._spelling: deque[int] = deque()  # by step: twice the main token, plus 1 with a marker
        self._preview: deque[int] = deque()
        self._to_spell = self._to_preview = 0
        self._hold = self._patience = delay + pacing.initial_padding
        self._word_start: int | None = None
        self._queued_steps = 0

    @property
    def queued(self) -> int:
        return len(self._entries)

    @property
    def counters(self) -> list[int]:
        """The feeder's counters, as the device has them after the reported steps."""
        return [self._to_spell, self._to_preview, self._hold, self._patience]

    def add(self, line: Line, goes_on: bool = False) -> None:
        """With `goes_on`, the line is the rest of a pause that was split, so its start is not reported."""
        entry = _QueuedLine(0, line - 1) if isinstance(line, int) else self._word(line)
        entry.most_steps, entry.goes_on = self._pacing.most_steps(line), goes_on
        self._queued_steps += entry.most_steps
        self._entries.append(entry)

    def _word(self, tokens: tuple[int, ...]) -> _QueuedLine:
        between, lookahead = self._pacing.padding_between, self._pacing.lookahead
        hold = len(tokens) + between - 1 if between else 0
        if not tokens:
            return _QueuedLine(0, hold - 1, is_word=True)
        spelling = self._spell(tokens)
        word = _QueuedLine(len(spelling), max(hold, len(spelling) - 1), is_word=True)
        self._spelling += spelling
        self._words.append(word)
        if len(self._words) > lookahead > 0:
            self._words[-1 - lookahead].ahead = len(tokens)
            self._preview += tokens
        return word

    def end(self) -> None:
        if not self.text_ended:
            spelling = self._spell(()) if self._pacing.lookahead else []
            self._entries.append(_QueuedLine(len(spelling), 0, is_end=True))
            self._spelling += spelling
            self.text_ended = True

    def _spell(self, tokens: tuple[int, ...]) -> list[int]:
        """The steps that feed a word to the model, encoded as in `_spelling`.

        A NEW_WORD marker comes first. If the model has a second text stream, the marker goes on that one, so
        the word's first token shares its step.
        """
        rest = iter((NEW_WORD, *tokens))
        if not self._pacing.lookahead:
            return [2 * token for token in rest]
        return [2 * next(rest, PAD) + 1 if token == NEW_WORD else 2 * token for token in rest]

    @property
    def can_step(self) -> bool:
        """False while a word that has yet to arrive could change the step."""
        if self.text_ended or self._hold > self.unreported:
            return True
        spare_words = len(self._words) - self._pacing.lookahead
        # The unreported step may have started an entry, and left the way free for another.
        if spare_words == 1 and self.unreported and self._hold <= 0:
            return self._entries[0].hold > 0
        return spare_words > 0

    @property
    def latest_end(self) -> int:
        """The latest `end_step`, if no more lines come."""
        if self.end_step is not None:
            return self.end_step
        return self.step + max(self._hold, self._patience, 0) + self._queued_steps

    def offer(self) -> tuple[int, ...]:
        """The input of `Feeder.step`."""
        spelling, preview, entries = self._spelling, self._preview, self._entries
        first, second = entries[0] if entries else _NO_ENTRY, entries[1] if len(entries) > 1 else _NO_ENTRY
        self.unreported += 1
        return (
            *(spelling[0] if spelling else 0, spelling[1] if len(spelling) > 1 else 0),
            *(preview[0] if preview else 0, preview[1] if len(preview) > 1 else 0),
            *(first.length, second.length, first.hold, second.hold, first.ahead, second.ahead),
            self.unreported - 1,
        )

    def take(self, spelled: int, previewed: int, advanced: int) -> Taken:
        """Follow the device's report of a step."""
        step = self.step
        self.step += 1
        self.unreported -= 1
        self._hold -= 1
        self._patience -= 1
        if spelled:
            self._spelling.popleft()
            self._to_spell -= 1
        if previewed:
            self._preview.popleft()
            self._to_preview -= 1
        if not (advanced and self._entries):
            return _NOTHING_TAKEN
        entry = self._entries.popleft()
        ended = None if self._word_start is None else (self._word_start, step)
        self._word_start, self._hold = step if entry.is_word else None, entry.hold
        self._to_spell += entry.length
        self._to_preview += entry.ahead
        self._queued_steps -= entry.most_steps
        if entry.length:
            self._patience = self._pacing.max_padding
        if entry.is_end:
            self.end_step = step
        elif entry.length:
            self._words.popleft()
        return Taken(not (entry.is_end or entry.goes_on), ended)

    @property
    def choice(self) -> Choice | None:
        """`None` if the model's wish cannot change the next step."""
        if self._hold > 0 or self._patience <= 0 or not self._entries:
            return None
        return Choice(self._word_start is not None, -self._hold)

    def advance(self, wants_word: bool) -> tuple[TextTokens, Taken]:
        """Take a step on the host alone, as the device's feeder would."""
        advances = self._hold <= 0 and (wants_word or self._patience <= 0)
        entry = self._entries[0] if advances and self._entries else _NO_ENTRY
        spells = self._to_spell + entry.length > 0
        main, marks = divmod(self._spelling[0], 2) if spells else (PAD, 0)
        previews = not marks and self._to_preview + entry.ahead > 0
        second = NEW_WORD if marks else self._preview[0] if previews else NOTHING
        self.unreported += 1
        return (main, second), self.take(spells, previews, advances)

    def fork(self, steps: int) -> "WordScript":
        """A copy with just enough of the text to take this many steps, for trying out guesses."""
        fork, kept = copy(self), steps + self._pacing.lookahead + 1
        fork._entries, fork._words = deque(islice(self._entries, kept)), deque(islice(self._words, kept))
        fork._spelling = deque(islice(self._spelling, kept))
        fork._preview = deque(islice(self._preview, kept))
        return fork
