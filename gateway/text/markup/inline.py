"""Removes markdown's marks from within a piece. It never waits for a closing mark."""

import regex

from ..marks import MASK

_ANY_MARK = regex.compile(r"[*_`~\\\[\]]")
# A link's target, and the brackets around its text.
_LINK = regex.compile(r"!?\[(?=[^\[\]]*\]\()|!(?=\[)|\]\((?:[^()]|\([^()]*\))*\)?")
# An opening bracket that stays open may be a link's, which leaves no pause.
_BRACKET = regex.compile(r"\[(?=[\d$€£]|[^\[\]]{1,200}\])")
_CODE = regex.compile(r"(?<!`)`([^`]+)`(?!`)")
_HIDDEN = regex.compile(
    r"(?<=^|[( #-])(?:\*{4,}(?=-?\d|-\*|$)|\*{3}(?=-[*\d]))"  # ****1234
    r"|(?<=\*-)\*{2,}|(?<!\*)\*{3,}+(?=\w?@)"  # ***-**-1234, j***@example.com
)
# Within a word, a star or an underscore may be a password's.
_WORD_START = r"""(?<=(?:^|[ —:/])[("'\[*_~]{0,6})"""
_WORD_END = r"""(?=[)\]"'*_~.,;:!?]{0,6}(?:$|[ —/-]))"""
_OTHER_MARK = regex.compile(rf"\\(?=[^\w\s])|`+|{_WORD_START}(?:_+|~~)|(?<!_)_++{_WORD_END}")
_STARS = regex.compile(rf"(?P<opens>{_WORD_START}\*++(?=[^ .,;:!?)]))|(?P<ends>\*++{_WORD_END})|\*+")
_DIALLED = regex.compile(r"\*#?\d{1,4}(?![\w*%]|[.,:]\d)")  # *67


class InlineMarks:
    def __init__(self) -> None:
        self._open_stars = 0

    def strip(self, text: str) -> str:
        if text == "_" or not _ANY_MARK.search(text):
            return text
        parts = _CODE.split(_LINK.sub("", text))
        for index in range(0, len(parts), 2):  # Code keeps its stars and underscores.
            part = _OTHER_MARK.sub("", _HIDDEN.sub(MASK, parts[index]))
            # What is struck out, such as an old price, must not run into what replaces it.
            parts[index] = _STARS.sub(self._stars, part).replace("~~", " , ")
        return _BRACKET.sub("(", "".join(parts)).replace("]", ")").strip()

    def _stars(self, stars: regex.Match[str]) -> str:
        """Those that close no emphasis stay, for the rules that read passwords and keys."""
        count = len(stars[0])
        if stars["opens"] and not (self._open_stars and stars.start()):
            self._open_stars += count
            return "*" if _DIALLED.match(stars.string, stars.start()) else ""
        closed = min(count, self._open_stars) if stars["opens"] or stars["ends"] else 0
        self._open_stars -= closed
        return "*" * (count - closed)
