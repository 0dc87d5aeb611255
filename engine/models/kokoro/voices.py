"""Kokoro's voices. Each is a table of style vectors, with a row for each length of phrase."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar

import numpy as np

from ....common.errors import RequestError
from ....voices.embedding import Embedding
from ....voices.files import open_file
from ....voices.formats import FileFormat, Prepared, Raw, Upload, VoiceFile
from ....voices.traits import Traits
from .languages import UNSUPPORTED, Language, language_by_name, language_for, name_letters, not_spoken

VOICE_FOLDER = "voices/"  # in the published repository
STYLE_SHAPE = (510, 256)
VOICE_BYTES = 4 * STYLE_SHAPE[0] * STYLE_SHAPE[1]
MAX_MAGNITUDE = 100  # The published voices stay under 4.


@dataclass(frozen=True)
class KokoroFormat(FileFormat):
    needs_settings: ClassVar[bool] = True

    title: str = "Kokoro"
    suffix: str = ".bin"

    def bare_name(self, path: str) -> str:
        return super().bare_name(path).removeprefix(VOICE_FOLDER)

    def rank(self, path: str) -> int | None:
        # The makers' own library keeps its voices as pickles, and their owners should learn why none works.
        return 1 if path.endswith(".pt") else super().rank(path)

    def refusal(self, path: str) -> str:
        language = UNSUPPORTED.get(name_letters(path)[0])
        return super().refusal(path) or (not_spoken(language) if language else "")

    def parse(self, file: Path, version: object) -> VoiceFile:
        read_styles(file)
        return VoiceFile(file, version)

    def settings_paths(self, path: str) -> tuple[str, ...]:
        return f"{path.removesuffix(self.suffix)}.json", f"{path}.json"

    def traits_by_name(self, path: str) -> Traits:
        return Traits(language_by_name(path).tag)

    def read_traits(self, settings_file: Path) -> Traits:
        tag = super().read_traits(settings_file).language
        if tag and not language_for(tag):
            raise RequestError(not_spoken(tag))
        return Traits(tag) if tag else self.traits_by_name(settings_file.name)

    def language_of(self, file: Path) -> Language:
        settings = self.settings_file(file)
        stated = settings and language_for(self.read_traits(settings).language or "")
        return stated or language_by_name(file.name)

    def read_upload(self, data: BinaryIO) -> Embedding:
        return Embedding(_check_styles(data.read(VOICE_BYTES + 1)), b"")

    def file_for(self, upload: Upload, encode: Callable[[Raw], Prepared]) -> tuple[str, bytes]:
        assert isinstance(upload.voice, Embedding)
        path = self.bare_name(upload.name) + self.suffix
        if refusal := self.refusal(path):
            raise RequestError(f"cannot use this voice: {refusal}")
        return path, upload.voice.values.tobytes()


def read_styles(file: Path) -> np.ndarray:
    with open_file(file) as data:
        return _check_styles(data.read(VOICE_BYTES + 1))


def _check_styles(data: bytes) -> np.ndarray:
    if len(data) != VOICE_BYTES:
        raise RequestError(
            f"it is incomplete, or not a Kokoro voice, which is {VOICE_BYTES} bytes: "
            f"{STYLE_SHAPE[0]} rows of {STYLE_SHAPE[1]} float32 numbers"
        )
    styles = np.frombuffer(data, "<f4").reshape(STYLE_SHAPE)
    with np.errstate(invalid="ignore"):
        largest = np.abs(styles).max(1)
    if not largest.max() <= MAX_MAGNITUDE:
        raise RequestError(f"a voice must hold finite numbers of magnitude at most {MAX_MAGNITUDE}")
    if not largest.all():  # Some programs give a copy its full size before they fill it.
        raise RequestError("it is incomplete: some of its rows are all zeros")
    return styles
