"""Reads text files as people save them."""

import codecs
import json
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..engine.config import explain
from ..gateway.text.pronunciations import Respellings
from ..voices.errors import VoxtickError, first_line


def read_text(file: Path | None) -> str:
    """`None` is standard input."""
    try:
        data = sys.stdin.buffer.read() if file is None else file.read_bytes()
    except OSError as error:
        raise VoxtickError(f"cannot read {file}: {error.strerror}") from None
    for encoding in _likely_encodings(data):
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := data.decode(encoding)):
                return text
    raise VoxtickError(f"{file or 'standard input'} is not plain text: save it as UTF-8")


def _likely_encodings(data: bytes) -> tuple[str, ...]:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return ("utf-32",)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ("utf-16",)
    # Without a mark, UTF-16 shows by the zero that comes with each Latin letter.
    for encoding, high_bytes in (("utf-16-le", data[1::2]), ("utf-16-be", data[::2])):
        if high_bytes.count(0) > 0.7 * len(high_bytes):
            return (encoding,)
    return ("utf-8-sig", "cp1252")


def read_pronunciations(file: Path | None) -> dict[str, str]:
    if file is None:
        return {}
    text = read_text(file)
    try:
        entries = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
        return TypeAdapter(Respellings).validate_python(entries)
    except ValueError as error:
        reason = explain(error) if isinstance(error, ValidationError) else first_line(error)
        raise VoxtickError(
            f'cannot use {file} ({reason}): write lines of "word" = "respelling", or a JSON object'
        ) from None
