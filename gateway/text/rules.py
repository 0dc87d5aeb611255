"""Rules as regular expressions, each with a reading, and the search for them in a text that may go on."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

import regex

from .rewriter import Edit

Match = regex.Match[str]
# Words for the whole match, or for parts of it, each named by a group or by a position.
Reading = str | Mapping[str, str] | Mapping[int, str]

LETTER = r"[^\W\d_]"
END = r"(?![^\W_])"
WORD_KEY_CHARACTERS, OTHER_KEY_CHARACTERS = 24, 3
KEYS_REMEMBERED = 8192

compiled = cache(regex.compile)  # Languages and their regions share most patterns.


class Rule(NamedTuple):
    """A pattern sees later pieces by matching them or in a lookahead, and either waits until they come.

    It must not end with a space, or start with a positive lookbehind: that goes in `after`.
    """

    pattern: str
    read: Callable[[Match], Reading | None] | str  # With `None`, the later rules get their turn.
    after: str = ""  # a pattern for what must come just before
    reach: str = ""  # If given, the rule waits only while the rest of the text fits in this pattern.


class _Compiled(NamedTuple):
    pattern: regex.Pattern[str]
    read: Callable[[Match], Reading | None] | str
    after: regex.Pattern[str] | None
    reach: regex.Pattern[str] | None


class RuleSet:
    """The leftmost match wins, and then the first rule."""

    def __init__(
        self, rules: Iterable[Rule], starts: str, most_starts: int, most_held: int, spans_gaps: bool
    ) -> None:
        """A rule can start only where the pattern `starts` does.

        After `most_starts` of those the rest stays as written, so that no piece can hold up other streams.
        """
        self.most_held, self.spans_lines, self.spans_blanks = most_held, spans_gaps, spans_gaps
        self._starts, self._most_starts = compiled(starts), most_starts
        self._rules = [
            _Compiled(
                compiled(pattern),
                read,
                compiled(f"(?<={after})") if after else None,
                compiled(reach) if reach else None,
            )
            for pattern, read, after, reach in rules
        ]
        self._candidates = lru_cache(KEYS_REMEMBERED)(self._find_candidates)

    def leaves_alone(self, piece: str) -> bool:
        if (first := self._starts.search(piece)) is None:
            return True
        return first[0] == piece and not self._candidates(_key(f"{piece} ", 0))

    def scan(self, text: str, start: int, final: bool) -> tuple[list[Edit], int]:
        edits: list[Edit] = []
        for _ in range(self._most_starts):
            if (token := self._starts.search(text, start)) is None:
                break
            at, start = token.span()
            for pattern, read, after, reach in self._candidates(_key(text, at)):
                if after and not after.match(text, at):
                    continue
                may_wait = not final and (reach is None or reach.fullmatch(text, at, partial=True))
                # The text ends with a space and no match does, so this finds a match that runs into the end.
                if may_wait and pattern.fullmatch(text, at, partial=True):
                    return edits, at
                if (match := pattern.match(text, at)) is None:
                    continue
                if (reading := read if isinstance(read, str) else read(match)) is not None:
                    edits.append(_edit(match, reading))
                    start = match.end()
                    break
        return edits, len(text)

    def _find_candidates(self, key: str) -> list[_Compiled]:
        """The rules that can match a text with this beginning. For an ordinary word there are none."""
        among = self._candidates(key[0]) if len(key) > 1 else self._rules
        return [rule for rule in among if rule.pattern.match(key, partial=True)]


def _key(text: str, at: int) -> str:
    """The rest of a word. Numbers seldom repeat, so their beginning stands for them."""
    length = WORD_KEY_CHARACTERS if text[at].isalpha() else OTHER_KEY_CHARACTERS
    return text[at : min(text.find(" ", at) + 1, at + length)]


def _edit(match: Match, reading: Reading) -> Edit:
    parts = {match.start(): reading} if isinstance(reading, str) else reading
    placed = [(match.start(at) if isinstance(at, str) else at, words) for at, words in parts.items()]
    return Edit(*match.span(), sorted((at, words) for at, words in placed if at >= 0 and words))


def any_of(words: Iterable[str]) -> str:
    """The longest first, so that "km/h" is not taken for "km"."""
    escaped = (
        regex.escape(word, literal_spaces=True) for word in sorted(sorted(words), key=len, reverse=True)
    )
    return f"(?:{'|'.join(escaped) or '(?!)'})"


def one_of(words: str) -> str:
    """Any of these words or patterns, which white space parts. A `~` in one stands for a space."""
    return f"(?:{'|'.join(words.split()).replace('~', ' ')})"


def enclosed(opener: str, closer: str, read: Callable[[Match], Reading | None] | str, most: int) -> Rule:
    """The group `inside` has the `most` characters or fewer that come before the first closer.

    A lazy repeat finds a plain closer far sooner than a lookahead at each character does. But a partial
    match of it ignores the bound, so the rule has to say when to stop waiting.
    """
    return Rule(f"{opener}(?>(?P<inside>.{{0,{most}}}?){closer})", read, reach=f"{opener}.{{0,{most}}}+")


def preceded(match: Match, pattern: str) -> bool:
    return bool(compiled(f"(?<={pattern})").match(match.string, match.start()))


def followed(match: Match, pattern: str) -> bool:
    """Later pieces are there only as far as the match's own pattern has waited for them."""
    return bool(compiled(pattern).match(match.string, match.end()))
