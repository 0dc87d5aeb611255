"""What the JSON file beside a voice says about it."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common.errors import RequestError
from .files import open_file
from .json_text import CommentInJson, parse_json

MAX_SETTINGS_BYTES = 2**20
SPEAKER_MARK = "#"  # between a voice's name and one of its speakers
_TAG = re.compile(r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|[0-9]{3}))?(?:-[a-z0-9]{1,8})*")


@dataclass(frozen=True)
class Traits:
    """What is known of a voice without reading the voice itself."""

    language: str | None = None  # a BCP 47 tag
    speakers: tuple[str, ...] = ()  # Their names by number, if it has several.

    def speaker_number(self, speaker: str) -> int | None:
        """A name comes before a number, because some voices name their speakers with numbers."""
        names = [unicodedata.normalize("NFC", name) for name in self.speakers]
        if speaker in names:
            return names.index(speaker)
        return int(speaker) if speaker.isdecimal() and int(speaker) < len(names) else None


def read_settings(file: Path) -> dict[str, Any]:
    try:
        with open_file(file, MAX_SETTINGS_BYTES) as source:
            data = source.read(MAX_SETTINGS_BYTES)
    except OSError as error:
        raise RequestError(f"{file.name} cannot be read: {error.strerror}") from None
    try:
        settings = parse_json(data)
    except CommentInJson as error:
        raise RequestError(f"{file.name} is not valid: {error}") from None
    except (ValueError, RecursionError):
        settings = None
    if not isinstance(settings, dict):
        raise RequestError(f"{file.name} is incomplete, or not a JSON object")
    return settings


def language_tag(text: object) -> str | None:
    """The language, script and region of a tag such as `en_us`, as BCP 47 writes them, or else `None`."""
    match = _TAG.fullmatch(text.lower().replace("_", "-")) if isinstance(text, str) else None
    if match is None:
        return None
    language, script, region = match.groups("")
    return "-".join(filter(None, (language, script.title(), region.upper())))
