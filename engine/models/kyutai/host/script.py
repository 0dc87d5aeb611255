"""The host's half of the word feeder: one slot's words, until the device has used them.

The host may launch a step before it has read the one before. So it offers the next two of everything, and the
device skips what that step used.
"""

from collections import deque
from dataclasses import dataclass
from itertools import islice

from ...voices.errors import RequestError

NOTHING, NEW_WORD, BOS, PAD = -1, 0, 1, 3
MAX_QUEUED_ENTRIES = 100_000


@dataclass(frozen=True)
class Pacing:
    lookahead: int  # words by which the second text stream leads; 0 if there is none
    initial_padding: int  # steps before the first word
    max_padding: int  # steps after which the next word must start
    padding_between: int  # steps that must pass after a word's tokens


@dataclass(slots=True)
class _Entry:
    length: int  # steps that spell it; none for a pause
    hold: int  # steps after its first in which nothing else may start
    is_word: bool = False
    is_end: bool = False
    ahead: int = 0  # tokens of the later word that it lets onto the second stream


_NO_ENTRY = _Entry(0, 0)


class Script:
    def __init__(self, pacing: Pacing, delay: int = 0) -> None:
        """The text waits for `delay` steps, which do not count."""
        self.step = -delay  # those that the device has reported
        self.unreported = 0  # 0 or 1 when a step is offered
        self.text_ended = False
        self.end_step: int | None = None  # when the model asked for a word past the last
        self._pacing = pacing
        self._entries: deque[_Entry] = deque()
        self._words: deque[_Entry] = deque()  # the entries that have tokens
        self._spelling: deque[int] = deque()  # by step: twice the main token, plus 1 with a marker
        self._preview: deque[int] = deque()
        self._hold = delay + pacing.initial_padding
        self._word_start: int | None = None

    def add_word(self, tokens: tuple[int, ...]) -> None:
        between, lookahead = self._pacing.padding_between, self._pacing.lookahead
        hold = len(tokens) + between - 1 if between else 0
        if not tokens:
            self._add(_Entry(0, hold - 1, is_word=True))
            return
        spelling = self._spell(tokens)
        self._add(word := _Entry(len(spelling), max(hold, len(spelling) - 1), is_word=True))
        self._spelling += spelling
        self._words.append(word)
        if len(self._words) > lookahead > 0:
            self._words[-1 - lookahead].ahead = len(tokens)
            self._preview += tokens

    def add_pause(self, steps: int) -> None:
        self._add(_Entry(0, steps - 1))

    def end(self) -> None:
        if not self.text_ended:
            spelling = self._spell(()) if self._pacing.lookahead else []
            self._entries.append(_Entry(len(spelling), 0, is_end=True))
            self._spelling += spelling
            self.text_ended = True

    def _add(self, entry: _Entry) -> None:
        if self.text_ended:
            raise RequestError("text came after the end of the text")
        if len(self._entries) >= MAX_QUEUED_ENTRIES:
            raise RequestError(f"more than {MAX_QUEUED_ENTRIES} words are queued", "limit")
        self._entries.append(entry)

    def _spell(self, tokens: tuple[int, ...]) -> list[int]:
        """With a second stream the marker goes there, so that the word starts at once on the first."""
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

    def most_steps(self, limit: int) -> int:
        """The latest step at which the text can end, or `limit` if that is sooner."""
        if not self.text_ended:
            return limit
        patience = max(self._pacing.initial_padding, self._pacing.max_padding)
        holds = [self._hold, *(entry.hold for entry in islice(self._entries, limit))]
        return min(limit, self.step + sum(max(hold, patience) + 1 for hold in holds) + max(0, -self.step))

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

    def take(self, spelled: int, previewed: int, advanced: int) -> tuple[bool, tuple[int, int] | None]:
        """Returns whether an entry started, and the first and last step of the word that this ended."""
        step = self.step
        self.step += 1
        self.unreported -= 1
        self._hold -= 1
        if spelled:
            self._spelling.popleft()
        if previewed:
            self._preview.popleft()
        if not (advanced and self._entries):
            return False, None
        entry = self._entries.popleft()
        ended = None if self._word_start is None else (self._word_start, step)
        self._word_start, self._hold = step if entry.is_word else None, entry.hold
        if entry.is_end:
            self.end_step = step
        elif entry.length:
            self._words.popleft()
        return not entry.is_end, ended
