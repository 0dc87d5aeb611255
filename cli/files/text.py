"""Reads text files as people save them."""

import json
import re
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ...common.errors import VoxtickError, first_line
from ...engine.interface.config import explain
from ...gateway.text.pronunciations import Respellings
from ...voices.json_text import parse_json

_STRAY = re.compile("[\udc80-\udcff]")  # what "surrogateescape" makes of a byte that it cannot decode
_NOT_ASCII = re.compile("[^\0-\x7f]")
_JSON_START = re.compile(r"(?:\s|#.*)*+(?:\{|//|/\*)")  # Only `#` starts a comment that TOML has too.


def read_text(file: Path | None) -> str:
    """`None` is standard input."""
    try:
        data = sys.stdin.buffer.read() if file is None else file.read_bytes()
    except OSError as error:
        raise VoxtickError(f"cannot read {file}: {error.strerror}") from None
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := _decode(data)):
            return text
    raise VoxtickError(f"{file or 'standard input'} is not plain text: save it as UTF-8")


def _decode(data: bytes) -> str:
    """The standard library tells the kinds of Unicode apart. A byte that is not valid is Windows-1252."""
    text = data.decode(json.detect_encoding(data), "surrogateescape")
    strays = len(_STRAY.findall(text))
    # A file of mostly such bytes is Windows-1252 throughout, even where it happens to be valid UTF-8.
    # French often does: an é, a no-break space and a » are together the bytes of one Chinese character.
    if strays > max(1, len(_NOT_ASCII.findall(text)) - strays):
        return data.decode("cp1252")
    return _STRAY.sub(lambda byte: byte[0].encode(errors="surrogateescape").decode("cp1252", "replace"), text)


def read_pronunciations(file: Path | None) -> dict[str, str]:
    if file is None:
        return {}
    text = read_text(file)
    try:
        entries = parse_json(text) if _JSON_START.match(text) else tomllib.loads(text)
        return TypeAdapter(Respellings).validate_python(entries)
    except ValueError as error:
        reason = explain(error) if isinstance(error, ValidationError) else first_line(error)
        raise VoxtickError(
            f'cannot use {file} ({reason}): write lines of "word" = "respelling", or a JSON object'
        ) from None
