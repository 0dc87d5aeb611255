"""Cuts a client's text into pieces and pauses, and decides what the model gets for each piece."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from ..engine.slots import FRAME_SECONDS, Pause
from ..voices.errors import RequestError
from .settings import MAX_PAUSE_SECONDS, MAX_WORD_CHARACTERS

_BREAK = re.compile(r"""<break\s+time\s*=\s*["'](\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})(m?s)["']\s*/?>""")
# Kyutai's model was not trained on these. An en dash is kept as a hyphen, so that a range stays two numbers.
_RESPELLING = str.maketrans({"’": "'", "–": "-", ":": " ", "(": None, ")": None})
_SPOKEN_WORD = re.compile(r"\S{1,200}")  # A long URL goes to the model as several words.
_INVISIBLE = ("Cc", "Cf", "Cs")  # control and format characters, and lone surrogates


@dataclass(frozen=True, slots=True)
class Piece:
    text: str  # as the client wrote it
    spoken: tuple[str, ...]  # none, one or several words for the model


def split_text(text: str) -> Iterator[Piece | Pause]:
    """The text must end at the end of a word."""
    position = 0
    for tag in _BREAK.finditer(text):
        yield from map(_piece, text[position : tag.start()].split())
        position = tag.end()
        if seconds := min(float(tag[1]) / (1000 if tag[2] == "ms" else 1), MAX_PAUSE_SECONDS):
            yield Pause(max(1, round(seconds / FRAME_SECONDS)))
    yield from map(_piece, text[position:].split())


def _piece(text: str) -> Piece:
    if len(text) > MAX_WORD_CHARACTERS:
        raise RequestError(f"a word has {len(text)} characters; the limit is {MAX_WORD_CHARACTERS}", "limit")
    spoken = unicodedata.normalize("NFC", text).translate(_RESPELLING)
    if not spoken.isprintable():
        spoken = "".join(char for char in spoken if unicodedata.category(char) not in _INVISIBLE)
    return Piece(text, tuple(_SPOKEN_WORD.findall(spoken)))
