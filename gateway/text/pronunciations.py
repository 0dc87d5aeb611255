"""A dictionary of respellings, for words and for phrases."""

import hashlib
import pickle
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Annotated
from weakref import WeakValueDictionary

import regex
from pydantic import StringConstraints

from ...common.errors import RequestError
from ...common.turns import Steps
from .characters import simplify
from .rewriter import Edit

MAX_KEY, MAX_RESPELLING = 100, 200
MAX_CLIENT_ENTRIES = 2000
ENTRY_BYTES, CHARACTER_BYTES = 300, 8  # what a dictionary counts for against a budget
Respellings = dict[
    Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_KEY)],
    Annotated[str, StringConstraints(max_length=MAX_RESPELLING)],
]
_TOKEN = regex.compile(r" *+(?:[^\W_]+(?:'[tT]\b)?|[^ ])")  # "Don" is not part of "don't".
# It follows each token, so that a key can begin a text only if it ends where a token does.
_TOKEN_END = "\0"


class Pronunciations:
    """Case matters only in keys such as US, and between entries that differ only in case.

    The keys are sorted, so finding the longest at some place in a text is a bisection.
    """

    spans_lines, spans_blanks, most_held = True, False, 200

    def __init__(self, entries: Mapping[str, str], fallback: "Pronunciations | None" = None) -> None:
        self.bytes = 0
        self._exact: dict[str, str] = {}
        self._folded: dict[str, str] = {}
        self._keys: list[str] = []  # as `_marked` gives them
        self._shorter: list[int] = []  # for each key, the index of the longest that it starts with, or -1
        self._longest = 0
        self._fallbacks: tuple[Pronunciations, ...] = (fallback, *fallback._fallbacks) if fallback else ()
        for key, respelling in entries.items():
            self._add(simplify(key), simplify(respelling))
        self._sort()

    @classmethod
    def of_client(
        cls, entries: Mapping[str, str], fallback: "Pronunciations | None"
    ) -> "Steps[Pronunciations]":
        """Streams that bring the same entries share one dictionary."""
        if len(entries) > MAX_CLIENT_ENTRIES:
            raise RequestError(
                f"the limit is {MAX_CLIENT_ENTRIES} pronunciations: give the server the rest", "limit"
            )
        name = hashlib.sha256(pickle.dumps(entries)).digest(), fallback
        if (dictionary := _IN_USE.get(name)) is None:
            dictionary = cls({}, fallback)
            for key, respelling in entries.items():
                dictionary._add(_within(key, MAX_KEY, "key"), _within(respelling, MAX_RESPELLING, "text"))
                yield
            dictionary._sort()
            _IN_USE[name] = dictionary
        return dictionary

    def _add(self, key: str, respelling: str) -> None:
        if not (key := " ".join(key.split())):
            return
        self.bytes += ENTRY_BYTES + CHARACTER_BYTES * (2 * len(key) + len(respelling))
        self._exact[key] = respelling
        if len(key) > 2 or not key.isupper():
            self._folded[key.casefold()] = respelling
        self._keys.append("".join(_marked(_TOKEN.findall(key))))

    def _sort(self) -> None:
        keys = self._keys = sorted(set(self._keys))
        self._longest = max(map(len, keys), default=0)
        for index, key in enumerate(keys):
            self._shorter.append(self._longest_within(key, index - 1))

    def leaves_alone(self, piece: str) -> bool:
        start = piece.casefold() + _TOKEN_END
        return piece.isalpha() and not any(layer._has_key_from(start) for layer in (self, *self._fallbacks))

    def scan(self, text: str, start: int, final: bool) -> tuple[list[Edit], int]:
        layers, tokens = (self, *self._fallbacks), _TOKEN.findall(text, start)
        marks = _marked(tokens)
        marked, longest = "".join(marks) + " ", max(layer._longest for layer in layers)
        # Where each token starts, with the space before it, in the text and in its marked form.
        places = list(accumulate(map(len, tokens), initial=start))
        marked_places = list(accumulate(map(len, marks), initial=0))
        edits: list[Edit] = []
        undecided, index = len(text), 0
        while index < len(tokens):
            space, count = tokens[index].count(" "), 1
            first, at = places[index] + space, marked_places[index] + space
            ahead = marked[at : at + longest]
            if at + longest > len(marked) and any(layer._has_key_from(ahead) for layer in layers):
                undecided = min(undecided, first)
            found = [key.count(_TOKEN_END) for layer in layers for key in layer._keys_that_begin(ahead)]
            for length in sorted(found, reverse=True):
                end = places[index + length]
                if (respelling := self._look_up(text[first:end])) is not None:
                    edits.append(Edit(first, end, _share_out(respelling, text, first, end)))
                    count = length
                    break
            index += count
        return edits, undecided

    def _has_key_from(self, start: str) -> bool:
        index = bisect_left(self._keys, start)
        return index < len(self._keys) and self._keys[index].startswith(start)

    def _keys_that_begin(self, text: str) -> Iterator[str]:
        """The longest three. Only a key of one or two capitals can then fail to match."""
        index = self._longest_within(text, bisect_right(self._keys, text) - 1)
        for _ in range(3):
            if index < 0:
                return
            yield self._keys[index]
            index = self._shorter[index]

    def _longest_within(self, text: str, index: int) -> int:
        """A key that begins the text also begins the key at `index`, the last that sorts before the text."""
        keys, shorter = self._keys, self._shorter
        while index >= 0 and not text.startswith(keys[index]):
            index = shorter[index]
        return index

    def _look_up(self, phrase: str) -> str | None:
        for layer in (self, *self._fallbacks):
            if (found := layer._exact.get(phrase, layer._folded.get(phrase.casefold()))) is not None:
                return found
        return None


_IN_USE: WeakValueDictionary[tuple[bytes, Pronunciations | None], Pronunciations] = WeakValueDictionary()


def _marked(tokens: list[str]) -> list[str]:
    return [token.casefold() + _TOKEN_END for token in tokens]


def _within(text: str, limit: int, what: str) -> str:
    if len(text := simplify(text)) > limit:
        raise RequestError(
            f"a pronunciation's {what} has {len(text)} characters in plain form: the limit is {limit}",
            "limit",
        )
    return text


def _share_out(respelling: str, text: str, start: int, end: int) -> list[tuple[int, str]]:
    """A word for each piece of the phrase, and the rest for its last."""
    pieces = [start, *(at + 1 for at in range(start, end) if text[at] == " ")]
    return list(zip(pieces, respelling.split(None, len(pieces) - 1), strict=False))
