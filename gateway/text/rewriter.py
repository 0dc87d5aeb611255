"""Applies rules that may span several pieces, holding a piece only while a later one could change it."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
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

    def moved(self, by: int) -> "Edit":
        return Edit(self.start + by, self.end + by, [(at + by, words) for at, words in self.parts])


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
    """Each scan goes on from where the last was undecided, so a long hold does not repeat its edits."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.held: list[Draft] = []
        self._held_characters = 0
        self._text = " " * CONTEXT_CHARACTERS  # The held pieces follow the context, each with a space.
        # Where each held piece starts, and the next to come. They count what has been dropped from the text,
        # so that releasing one piece need not move the others.
        self._starts, self._dropped = [CONTEXT_CHARACTERS], 0
        self._undecided = CONTEXT_CHARACTERS
        self._edits: list[Edit] = []  # before that

    def feed(self, drafts: list[Draft], final: bool) -> list[Draft]:
        rules, done = self._rules, []
        for draft in drafts:  # One at a time, so that the result cannot depend on how they were grouped.
            if draft.line_breaks and self.held and not rules.spans_lines:
                done += self._scan(final=True)
            if not self.held and draft.speech and rules.leaves_alone(draft.speech):
                self._text = f"{self._text}{draft.speech} "[-CONTEXT_CHARACTERS:]
                done.append(draft)
                continue
            self.held.append(draft)
            self._held_characters += len(draft.speech) + 1
            self._text += f"{draft.speech} " if draft.speech else ""
            self._starts.append(self._dropped + len(self._text))
            is_gap = not (draft.speech or rules.spans_blanks)
            done += self._scan(final=is_gap or self._held_characters > rules.most_held)
        return done + self._scan(final=True) if final and self.held else done

    def _scan(self, final: bool) -> list[Draft]:
        """Returns the pieces that are decided, up to a gap between two that no edit spans."""
        starts, dropped, resumed = self._starts, self._dropped, self._undecided
        edits, undecided = self._rules.scan(self._text, resumed, final)
        self._undecided = len(self._text) if final else undecided
        edits = [edit for edit in edits if edit.start < self._undecided]
        self._edits += edits

        count = bisect_right(starts, dropped + self._undecided) - 1
        for edit in reversed(edits):
            if edit.start < starts[count] - dropped < edit.end:
                count = bisect_right(starts, dropped + edit.start) - 1
        # An edit spans each of the earlier gaps, or an earlier scan would have released up to it.
        return self._release(count) if count and starts[count] - dropped >= resumed else []

    def _release(self, count: int) -> list[Draft]:
        done, end = self.held[:count], self._starts[count] - self._dropped
        cut = end - CONTEXT_CHARACTERS
        if self._edits:
            edits = [edit for edit in self._edits if edit.start < end]
            speech = _apply(edits, self._text, [start - self._dropped for start in self._starts[: count + 1]])
            self._edits = [edit.moved(-cut) for edit in self._edits[len(edits) :]]
        else:
            speech = [" ".join(draft.speech.split()) for draft in done]
        for draft, words in zip(done, speech, strict=True):
            self._held_characters -= len(draft.speech) + 1
            draft.speech = words
        del self.held[:count], self._starts[:count]
        self._text, self._undecided = self._text[cut:], self._undecided - cut
        self._dropped += cut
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
