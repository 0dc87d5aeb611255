"""Cuts what `say` is given into passages, each of which is one stream: a dialogue's turns, a book's parts."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple
from unicodedata import normalize

import regex

from ...common.errors import VoxtickError
from ...gateway.settings import Settings

# Some readings count for more than their characters against the limit on a stream's text.
PASSAGE_CHARACTERS = Settings.max_queued_text // 2
# The best places for a cut come first. Each pattern is searched backwards.
_CUTS = [regex.compile(f"(?r){each}") for each in (r"\n\s*\n", r"\p{Sentence_Terminal}\s", r"\s|。")]
_NUMBER_OR_BULLET = r"[^\p{L}\n\r]{0,30}"  # or a time, or markdown
_COLON = r"[*_]{0,3}\h?(?:[(\[][^()\[\]\n]{0,80}[)\]])?[*_]{0,3}\h?[:：][*_]{0,3}"  # after any direction
_LIKE_A_NAME = r"\p{Lu}[\p{L}.'’-]{0,30}(?: [\p{Lu}\d][\p{L}\d.'’-]{0,30}){0,2}\d{0,3}"


class Passage(NamedTuple):
    text: str
    voice: str | None
    speaker: str | None = None


def parse_speakers(options: list[str]) -> dict[str, str]:
    speakers = {}
    for option in options:
        name, _, voice = map(str.strip, option.partition("="))
        if not (name and voice):
            raise VoxtickError(f"--speaker takes NAME=VOICE, such as Host=alice, and not {option!r}")
        speakers[name] = voice
    return speakers


def passages(text: str, voice: str | None, speakers: Mapping[str, str]) -> list[Passage]:
    """`voice` is for any text before the first speaker."""
    turns = _turns(text, voice, speakers) if speakers else [Passage(text, voice)]
    return [turn._replace(text=part) for turn in turns for part in _parts(turn.text) if part.strip()]


def _turns(text: str, voice: str | None, speakers: Mapping[str, str]) -> Iterator[Passage]:
    """A turn begins with `Name:` at the start of a line, in markdown too, or with `[Name]` anywhere."""
    text, names = normalize("NFC", text), {normalize("NFC", name).casefold(): name for name in speakers}
    known = "(?fi:" + "|".join(map(regex.escape, sorted(names, key=len, reverse=True))) + ")"
    mark = regex.compile(
        rf"^{_NUMBER_OR_BULLET}(?P<name>{known}){_COLON}|\[(?P<name>{known}|S\d)\]:?"
        rf"|^[\h>#•*_-]{{0,20}}(?P<name>{_LIKE_A_NAME}){_COLON}(?!\d|//)",
        regex.MULTILINE | regex.WORD,  # With the second, any kind of line break starts a line.
    )
    turn, start = Passage("", voice), 0
    for found in mark.finditer(text):
        if (name := names.get(found["name"].casefold())) is None:
            line = len(text[: found.end()].splitlines())
            raise VoxtickError(
                f"line {line} has the speaker {found['name']!r}, who has no voice: give one with --speaker, "
                "or join the line to the one before if that is no speaker"
            )
        yield turn._replace(text=text[start : found.start()])
        turn, start = Passage("", speakers[name], name), found.end()
    if turn.speaker is None:
        raise VoxtickError(f"no line of the script starts with a speaker, such as '{next(iter(speakers))}:'")
    yield turn._replace(text=text[start:])


def _parts(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > PASSAGE_CHARACTERS:
        limit = start + PASSAGE_CHARACTERS
        cuts = (each.search(text, limit - PASSAGE_CHARACTERS // 10, limit) for each in _CUTS)
        stop = next((cut.end() for cut in cuts if cut), limit)
        yield text[start:stop]
        start = stop
    yield text[start:]
