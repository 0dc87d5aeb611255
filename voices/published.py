"""Voices that are published on the Hub: finding one by words, learning its licence, and downloading it."""

import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from babel import Locale, UnknownLocaleError

from ..common.errors import RequestError, SetupError
from ..common.hub import download_file, page_url
from .files import open_file
from .formats import VoiceFormat
from .sources import Folder
from .store import checked_name, write_files

WHOLE_WORD_CHARACTERS = 3  # So short a word is a code such as "fr", and would start too many others.
MAX_CARD_BYTES = 2**16
_LICENCE_LINE = re.compile(r"^[*\- ]*licen[cs]e:[ \t]*(\S.{0,199})", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class PublishedVoice:
    name: str  # as a server knows it, once it is in a folder
    repo: str
    # Each file's path in a folder of voices, and in the repository. The voice itself is the last.
    files: Mapping[str, str]
    language: str | None = None  # a BCP 47 tag
    keywords: str = ""  # what else it can be found by
    licence: str | None = None
    card: str = "README.md"  # the file of the repository that states its terms
    refusal: str = ""  # why its model cannot use it here


def matches(voice: PublishedVoice, query: str) -> bool:
    """Each word must be found in the voice's name, its keywords, or a code or a name of its language."""
    own = _words(f"{voice.name} {voice.keywords} {_language_names(voice.language)}")
    return all(
        any(each.startswith(word) for each in own) if len(word) > WHOLE_WORD_CHARACTERS else word in own
        for word in _words(query)
    )


def licence_of(voice: PublishedVoice) -> str:
    """It may ask the Hub. If no line of the voice's card names a licence, it points to the card."""
    if voice.licence:
        return voice.licence
    with suppress(SetupError, OSError), open_file(download_file(voice.repo, voice.card)) as card:
        stated = _LICENCE_LINE.search(card.read(MAX_CARD_BYTES).decode(errors="replace"))
        if stated and not stated[1].lower().startswith("see "):
            return stated[1].strip()
    return f"see {page_url(voice.repo, voice.card)}"


def download_voice(voice: PublishedVoice, format: VoiceFormat, folder: Path) -> Path:
    """Checks it, and stores it in place of any of the same name. The folder is made if need be."""
    if voice.refusal:
        raise RequestError(f"cannot use the voice {voice.name!r}: {voice.refusal}")
    fetched = {checked_name(path): download_file(voice.repo, source) for path, source in voice.files.items()}
    *_, path = fetched
    try:
        format.read(fetched[path])
    except RequestError as error:
        raise RequestError(f"cannot use the voice {voice.name!r}: {error}") from None
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"cannot make the folder {folder}: {error.strerror}") from None
    write_files(Folder(folder), {path: file.read_bytes() for path, file in fetched.items()})
    return folder / path


def _words(text: str) -> list[str]:
    """Without case and accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return re.findall(r"[^\W_]+", "".join(each for each in letters if unicodedata.category(each)[0] != "M"))


@cache
def _language_names(tag: str | None) -> str:
    """Such as "en-GB English British English United Kingdom", with the language's own name for itself."""
    if tag is None:
        return ""
    english, (code, _, region) = Locale("en"), tag.partition("-")
    names = [tag, english.languages.get(code), english.languages.get(f"{code}_{region}")]
    names.append(english.territories.get(region))
    with suppress(ValueError, UnknownLocaleError):
        names.append(Locale.parse(code).get_language_name())
    return " ".join(filter(None, names))
