"""Applies rules that may span several pieces, holding a piece only while a later one could change it."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Protocol

CONTEXT_CHARACTERS = 96  # that a rule may look back over


@dataclass(slots=True)
class Draft:
    """A piece of the text on its way through the stages, each of which may change its `speech`."""

    written: str
    speech: str
    line_breaks: int  # before it. There are 2 after an empty line.
    ends_line: bool


class Edit(NamedTuple):
    start: int
    end: int
    parts: list[tuple[int, str]]  # Each is said as part of the piece at that position.


class Rules(Protocol):
    spans_lines: bool
    spans_blanks: bool  # pieces with nothing to say, such as an emoji
    most_held: int  # characters

    def leaves_alone(self, piece: str) -> bool:
        """A quick check that no edit can start in this piece, whatever is around it."""
        ...

    def scan(self, text: str, start: int, final: bool) -> tuple[list[Edit], int]:
        """The edits from `start` on, and the position from which more text could change them.

        The text ends with a space, after a whole piece.
        """
        ...


class Rewriter:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._context = " " * CONTEXT_CHARACTERS
        self._held_characters = 0
        self.held: list[Draft] = []

    def feed(self, drafts: list[Draft], final: bool) -> list[Draft]:
        rules, done = self._rules, []
        for draft in drafts:  # One at a time, so that the result cannot depend on how they were grouped.
            if draft.line_breaks and self.held and not rules.spans_lines:
                done += self._release(final=True)
            if not self.held and draft.speech and rules.leaves_alone(draft.speech):
                self._context = f"{self._context}{draft.speech} "[-CONTEXT_CHARACTERS:]
                done.append(draft)
                continue
            self.held.append(draft)
            self._held_characters += len(draft.speech) + 1
            is_gap = not (draft.speech or rules.spans_blanks)
            done += self._release(final=is_gap or self._held_characters > rules.most_held)
        return done + self._release(final=True) if final and self.held else done

    def _release(self, final: bool) -> list[Draft]:
        spaced = [f"{draft.speech} " if draft.speech else "" for draft in self.held]
        text = self._context + "".join(spaced)
        starts = list(accumulate(map(len, spaced), initial=len(self._context)))
        edits, undecided = self._rules.scan(text, starts[0], final)

        count = len(self.held) if final else bisect_right(starts, undecided) - 1
        for edit in reversed(edits):
            if edit.start < starts[count] < edit.end:
                count = bisect_right(starts, edit.start) - 1

        done, self.held = self.held[:count], self.held[count:]
        speech = _apply([edit for edit in edits if edit.start < starts[count]], text, starts[: count + 1])
        for draft, words in zip(done, speech, strict=True):
            self._held_characters -= len(draft.speech) + 1
            draft.speech = words
        self._context = text[: starts[count]][-CONTEXT_CHARACTERS:]
        return done


def _apply(edits: list[Edit], text: str, starts: list[int]) -> list[str]:
    """The edited text of each piece. `starts` ends with the end of the last."""
    speech: list[list[str]] = [[] for _ in starts[1:]]  # in parts, none of them empty
    owner, position = 0, starts[0]

    def add(part: str) -> None:
        if part:
            speech[owner].append(part)

    def copy(end: int) -> None:
        nonlocal owner
        # What is left of a piece after an edit, such as a comma, stays with the edit's last words.
        start = position
        for index in range(bisect_left(starts, position), bisect_left(starts, end)):
            add(text[start : starts[index]])
            owner, start = index, starts[index]
        add(text[start:end])

    for edit in edits:
        copy(edit.start)
        for index, (at, words) in enumerate(edit.parts):
            owner = bisect_right(starts, at) - 1
            add(f" {words}" if index or (speech[owner] and _joins(speech[owner][-1][-1])) else words)
        add(" " * _joins(text[edit.end]))
        position = edit.end
    if speech:
        copy(starts[-1])
    return [" ".join("".join(parts).split()) for parts in speech]


def _joins(character: str) -> bool:
    """Whether words put next to this character need a space."""
    return character.isalnum() or character in ("/", "%", "(", "$", "#")
