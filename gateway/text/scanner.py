"""Finds whitespace-separated pieces and break tags in text that arrives cut anywhere."""

from dataclasses import dataclass

import regex

from ...common.errors import RequestError

SECONDS_OF_STRENGTH = {
    "none": 0,
    "x-weak": 0.1,
    "weak": 0.25,
    "medium": 0.5,
    "strong": 0.75,
    "x-strong": 1.25,
}
_QUOTE = r"""(?:\\?["'“”‘’])?"""
# Every repeat is bounded, so a tag that never closes soon turns out to be text.
_BREAK = regex.compile(
    rf"""</break\s{{0,8}}>
    | <break (?:\s{{1,8}} (?:
        time \s{{0,8}}=\s{{0,8}} {_QUOTE} (?P<time>[0-9]{{1,12}}(?:[.,][0-9]{{0,20}})? | \.[0-9]{{1,20}})
            \s?(?P<unit>m?s)? {_QUOTE}
        | strength \s{{0,8}}=\s{{0,8}} {_QUOTE} (?P<strength>{"|".join(SECONDS_OF_STRENGTH)}) {_QUOTE}
    )){{0,2}} \s{{0,8}}/?>""",
    regex.VERBOSE | regex.IGNORECASE | regex.ASCII,
)
_SPACE = r"\s\x1c-\x1f"  # what `str.split` cuts at
_RUN = regex.compile(rf"(?P<space>[{_SPACE}]+)|.[^{_SPACE}<]*")
_LINE_ENDS = frozenset("\n\r\v\f\x85\u2028\u2029")


@dataclass(slots=True)
class Written:
    text: str
    starts_line: bool
    ends_line: bool


@dataclass(frozen=True, slots=True)
class Break:
    seconds: float


class Scanner:
    def __init__(self, max_word: int) -> None:
        self._max_word = max_word
        self._word = ""
        self._tag = ""  # follows the word, and may yet become a break tag
        self._starts_line = True

    @property
    def held(self) -> str:
        return self._word + self._tag

    def feed(self, delta: str, final: bool = False) -> list[Written | Break]:
        """With `final`, the delta's end ends a piece."""
        found: list[Written | Break] = []
        if not (self._tag or final) and "<" not in delta and delta.isprintable():
            # The usual delta has no tag, no line break, and no white space other than spaces.
            for index, run in enumerate(delta.split(" ")):
                if index:
                    found += self._end_word()
                self._extend_word(run)
            return found
        text, self._tag = self._tag + delta, ""
        position = 0
        while run := _RUN.match(text, position):
            tag = _BREAK.match(text, position, partial=not final) if text[position] == "<" else None
            if tag and tag.partial:
                self._tag = tag[0]
            elif tag:
                found += [*self._end_word(), Break(_seconds(tag))]
            elif run["space"]:
                found += self._end_word(ends_line=run[0][0] in _LINE_ENDS)
                self._starts_line |= not _LINE_ENDS.isdisjoint(run[0])
            else:
                self._extend_word(run[0])
            position = (tag or run).end()
        return found + self._end_word() if final else found

    def _extend_word(self, run: str) -> None:
        self._word += run
        if len(self._word) > self._max_word:
            raise RequestError(f"a word is too long: the limit is {self._max_word} characters", "limit")

    def _end_word(self, ends_line: bool = False) -> list[Written]:
        if not self._word:
            return []
        if not (text := self._word).isascii():  # JavaScript can cut a delta within a surrogate pair.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        word = Written(text, self._starts_line, ends_line)
        self._word, self._starts_line = "", False
        return [word]


def _seconds(tag: regex.Match[str]) -> float:
    if tag[0][1] == "/":
        return 0
    if tag["time"] is None:
        return SECONDS_OF_STRENGTH[(tag["strength"] or "medium").lower()]
    value = float(tag["time"].replace(",", "."))
    in_milliseconds = tag["unit"].lower() == "ms" if tag["unit"] else value >= 50
    return value / 1000 if in_milliseconds else value
