"""A dictionary of respellings, for words and for phrases."""

from collections.abc import Mapping
from typing import Annotated

import regex
from pydantic import StringConstraints

from .characters import simplify
from .rewriter import Edit

Respellings = dict[
    Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)],
    Annotated[str, StringConstraints(max_length=200)],
]
_TOKEN = regex.compile(r"[^\W_]+(?:'t\b)?|\S")  # "Don" is not part of "don't".


class Pronunciations:
    """Case matters only in keys such as US, and between entries that differ only in case."""

    spans_lines, spans_blanks, most_held = True, False, 200

    def __init__(self, entries: Mapping[str, str], fallback: "Pronunciations | None" = None) -> None:
        self._exact = {" ".join(simplify(key).split()): simplify(value) for key, value in entries.items()}
        self._folded = {
            key.casefold(): value for key, value in self._exact.items() if len(key) > 2 or not key.isupper()
        }
        self._beginnings = {
            key[: token.end()] for key in map(str.casefold, self._exact) for token in _TOKEN.finditer(key)
        }
        self._unfinished = {key[:at] for key in self._folded for at, char in enumerate(key) if char == " "}
        self._layers: list[Pronunciations] = [self, *(fallback._layers if fallback else ())]

    def leaves_alone(self, piece: str) -> bool:
        key = piece.casefold()
        return piece.isalpha() and not any(key in layer._beginnings for layer in self._layers)

    def scan(self, text: str, start: int, final: bool) -> tuple[list[Edit], int]:
        spans = [token.span() for token in _TOKEN.finditer(text, start)]
        edits: list[Edit] = []
        undecided = len(text)
        for index, (first, _) in enumerate(spans):
            if edits and first < edits[-1].end:
                continue
            longest = None
            for last in range(index, len(spans)):
                end = spans[last][1]
                key = text[first:end].casefold()
                if not any(key in layer._beginnings for layer in self._layers):
                    break
                if (respelling := self._look_up(text[first:end])) is not None:
                    longest = Edit(first, end, _share_out(respelling, text, first, end))
                if end == len(text) - 1 and any(key in layer._unfinished for layer in self._layers):
                    undecided = min(undecided, first)
            if longest:
                edits.append(longest)
        return edits, undecided

    def _look_up(self, phrase: str) -> str | None:
        for layer in self._layers:
            if (found := layer._exact.get(phrase, layer._folded.get(phrase.casefold()))) is not None:
                return found
        return None


def _share_out(respelling: str, text: str, start: int, end: int) -> list[tuple[int, str]]:
    """A word for each piece of the phrase, and the rest for its last."""
    pieces = [start, *(at + 1 for at in range(start, end) if text[at] == " ")]
    return list(zip(pieces, respelling.split(None, len(pieces) - 1), strict=False))
