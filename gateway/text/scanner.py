"""Finds whitespace-separated pieces and pauses in text that arrives cut anywhere."""

from dataclasses import dataclass

import regex

from ...common.errors import RequestError
from .characters import simplify
from .rewriter import Draft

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
_BRACKETED_PAUSE = regex.compile(
    r"""\[ (?:(?P<length>short|brief|long)[ _-])? (?:pause|silence|break) (?:\ (?P<length>short|long))?
        (?:(?:[:=]\ ?|\ (?:for\ )?) (?P<time>[0-9]{1,6}(?:[.,][0-9]{1,6})?)
            \ ?(?P<unit>ms|s(?:ec(?:ond)?s?)?)?)? \]
    | <\# (?P<time>[0-9]{1,2}(?:\.[0-9]{1,2})?) \#>""",
    regex.VERBOSE | regex.IGNORECASE | regex.ASCII,
)
STRENGTH_OF_LENGTH = {"short": "weak", "brief": "weak", "long": "x-strong"}
_BEFORE_LABEL = ("the", "tap", "press", "click", "select")
_SPACE = r"\s\x1c-\x1f"  # what `str.split` cuts at
# Chinese and Japanese put no space after these, or anywhere else.
_UNSPACED_STOPS = "。｡！？；、，"
_RUN = regex.compile(rf"(?P<space>[{_SPACE}]+)|[{_UNSPACED_STOPS}]|.[^{_SPACE}<\[{_UNSPACED_STOPS}]*")
_UNUSUAL = regex.compile(rf"[<\[{_UNSPACED_STOPS}]|[^\S ]|[\x1c-\x1f]")
_LINE_ENDS = frozenset("\n\r\v\f\x85\u2028\u2029")


@dataclass(frozen=True, slots=True)
class Break:
    seconds: float


class Scanner:
    def __init__(self, max_word: int, finds_pauses: bool) -> None:
        self._max_word = max_word
        self._pauses = (_BREAK, _BRACKETED_PAUSE) if finds_pauses else ()
        self._word = self._last_word = ""
        self._tag = ""  # follows the word, and may yet become a pause
        self._line_breaks = 2  # since the last piece
        self._after_return = False

    @property
    def held(self) -> str:
        return self._word + self._tag

    def feed(self, delta: str, final: bool = False) -> list[Draft | Break]:
        """With `final`, the delta's end ends a piece."""
        found: list[Draft | Break] = []
        if not (self._tag or final or self._after_return or _UNUSUAL.search(delta)):
            for index, run in enumerate(delta.split(" ")):
                if index:
                    found += self._end_word()
                self._extend_word(run)
            return found
        text, self._tag = self._tag + delta, ""
        position = 0
        while run := _RUN.match(text, position):
            tag = self._pause_at(text, position, final)
            if tag and tag.partial:
                self._tag = tag[0]
            elif tag:
                found += [*self._end_word(), Break(_seconds(tag))]
                if tag.re is _BRACKETED_PAUSE:  # A transcript keeps it, as it does any words in brackets.
                    found += [Draft(word, "", 0, False) for word in tag[0].split()]
            elif run["space"]:
                found += self._end_word(ends_line=run[0][0] in _LINE_ENDS)
                self._count_line_breaks(run[0])
            else:
                self._extend_word(run[0])
                if run[0] in _UNSPACED_STOPS:
                    found += self._end_word()
            position = (tag or run).end()
            self._after_return = text[position - 1] == "\r"
        return found + self._end_word() if final else found

    def _pause_at(self, text: str, position: int, final: bool) -> regex.Match[str] | None:
        is_label = not self._word and self._last_word.lower() in _BEFORE_LABEL  # "Tap the [Pause] button"
        may_start = text[position] == "<" or (text[position] == "[" and not is_label)
        for pattern in self._pauses if may_start else ():
            if tag := pattern.match(text, position, partial=not final):
                return tag
        return None

    def _count_line_breaks(self, space: str) -> None:
        space = space.removeprefix("\n") if self._after_return else space
        breaks = sum(character in _LINE_ENDS for character in space.replace("\r\n", "\n"))
        self._line_breaks = min(self._line_breaks + breaks + ("\u2029" in space), 2)

    def _extend_word(self, run: str) -> None:
        self._word += run
        if len(self._word) > self._max_word:
            raise RequestError(f"a word is too long: the limit is {self._max_word} characters", "limit")

    def _end_word(self, ends_line: bool = False) -> list[Draft]:
        if not self._word:
            return []
        if not (text := self._word).isascii():  # JavaScript can cut a delta within a surrogate pair.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        draft = Draft(text, simplify(text), self._line_breaks, ends_line)
        self._last_word, self._word, self._line_breaks = text, "", 0
        return [draft]


def _seconds(tag: regex.Match[str]) -> float:
    if tag[0][1] == "/":
        return 0
    if tag["time"] is None:
        named = (tag.groupdict().get("strength") or tag.groupdict().get("length") or "medium").lower()
        return SECONDS_OF_STRENGTH[STRENGTH_OF_LENGTH.get(named, named)]
    value = float(tag["time"].replace(",", "."))
    in_milliseconds = tag["unit"].lower() == "ms" if tag["unit"] else value >= 50
    return value / 1000 if in_milliseconds else value
