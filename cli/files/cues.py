"""Groups timed words into the cues of subtitles, and breaks each cue into lines."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from ...common.sentences import ends_clause, ends_sentence
from ...gateway.text.languages.registry import LINKING_WORDS

LINE_COLUMNS, CUE_SECONDS = 42, 7.0  # as broadcasters have them, for two lines
GAP_SECONDS = 1.0  # A longer silence ends a cue.
MOST_HELD = 200  # words, of a sentence that never ends
_SPACE_AFTER_WIDE_MARK = re.compile("(?<=[、。，！？；：」』）]) ")


class TimedWord(NamedTuple):
    text: str
    spoken: str
    start_s: float
    stop_s: float
    speaker: str | None = None


Words = Sequence[TimedWord]


class CueCutter:
    """No cue spans the end of a sentence, a change of speaker or a long silence."""

    def __init__(self) -> None:
        self._held: list[TimedWord] = []

    def add(self, word: TimedWord) -> list[Words]:
        cues = self.flush() if self._held and self._starts_anew(word) else []
        self._held.append(word)
        return cues

    def flush(self) -> list[Words]:
        held, self._held = self._held, []
        return list(_cut(held)) if held else []

    def _starts_anew(self, word: TimedWord) -> bool:
        last = self._held[-1]
        if word.speaker != last.speaker or len(self._held) >= MOST_HELD:
            return True
        # The spoken form has a stop after a heading, and none after "No." in "No. 5".
        return word.start_s - last.stop_s > GAP_SECONDS or ends_sentence(last.spoken)


def lines(words: Words) -> list[str]:
    if len(words) == 1 or _columns(words) <= LINE_COLUMNS:
        return [_joined(words)]
    place = _best_break(words, _line_breaks(words))
    return [_joined(words[:place]), _joined(words[place:])]


def _cut(words: Words) -> Iterator[Words]:
    fits = _columns(words) <= LINE_COLUMNS or (
        _columns(words) <= 2 * LINE_COLUMNS + 1 and _line_breaks(words)
    )
    if len(words) == 1 or (fits and words[-1].stop_s - words[0].start_s <= CUE_SECONDS):
        yield words
    else:
        place = _best_break(words, range(1, len(words)))
        yield from _cut(words[:place])
        yield from _cut(words[place:])


def _line_breaks(words: Words) -> list[int]:
    places = range(1, len(words))
    return [at for at in places if max(_columns(words[:at]), _columns(words[at:])) <= LINE_COLUMNS]


def _best_break(words: Words, places: Sequence[int]) -> int:
    """Near the middle, and where a reader would pause: after a clause, or else before a word like "and"."""

    def cost(at: int) -> float:
        before, after = words[at - 1], words[at]
        if ends_clause(before.spoken):  # There, a colon or a bracket has become a comma.
            penalty = 0.0
        elif before.text.lower() in LINKING_WORDS or before.text.endswith("."):  # such as "Dr."
            penalty = 0.6
        else:
            penalty = 0.25 if after.text.lower() in LINKING_WORDS else 0.4
        return penalty + abs(_columns(words[:at]) / _columns(words) - 0.5)

    return min(places, key=cost)


def _columns(words: Words) -> int:
    return cell_len(_joined(words)) or 1


def _joined(words: Words) -> str:
    """Chinese and Japanese have no space after their punctuation."""
    return _SPACE_AFTER_WIDE_MARK.sub("", " ".join(word.text for word in words))
