"""Piper's voices: where the published ones are, and how a file is checked without loading it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar, NoReturn

from ....common.errors import RequestError, SetupError
from ....common.hub import download_file
from ....voices.files import open_file
from ....voices.formats import FileFormat, VoiceFile
from ....voices.traits import Traits
from .settings import read_piper_settings, traits_of

PIPER_VOICES, PIPER_VOICE = "rhasspy/piper-voices", "en_US-ljspeech-medium"
GRAPH_FIELD, MAX_FIELDS = 7, 1000
MAX_GRAPH_BYTES = 2**29  # Loading takes several times as much memory.


@dataclass(frozen=True)
class PiperFormat(FileFormat):
    needs_settings: ClassVar[bool] = True

    title: str = "Piper"
    suffix: str = ".onnx"

    def parse(self, file: Path, version: object) -> VoiceFile:
        with open_file(file, MAX_GRAPH_BYTES) as data:
            if not _is_whole_onnx(data):
                raise RequestError("it is incomplete, or not an ONNX file")
        if self.settings_file(file) is None:
            raise RequestError(f"{file.name}.json is missing, or is not an ordinary file")
        return VoiceFile(file, version)

    def settings_paths(self, path: str) -> tuple[str, ...]:
        return (f"{path}.json",)

    def read_traits(self, settings_file: Path) -> Traits:
        return traits_of(read_piper_settings(settings_file))

    def read_upload(self, data: BinaryIO) -> NoReturn:
        raise RequestError("a Piper voice is two files: copy NAME.onnx and NAME.onnx.json into the folder")


def download_piper_voice(name: str) -> Path:
    match = re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", name)
    if match is None:
        raise SetupError(f"{name!r} is not the name of a Piper voice, such as {PIPER_VOICE!r}")
    locale, language, speaker, quality = match.groups()
    path = f"{language}/{locale}/{speaker}/{quality}/{name}.onnx"
    download_file(PIPER_VOICES, f"{path}.json")
    return download_file(PIPER_VOICES, path)


def _is_whole_onnx(file: BinaryIO) -> bool:
    """Steps over the protobuf's outer fields, which must include a graph and end with the file."""
    size, has_graph = file.seek(0, os.SEEK_END), False
    file.seek(0)
    for _ in range(MAX_FIELDS):
        if file.tell() >= size:
            return has_graph and file.tell() == size
        field, kind = divmod(_varint(file), 8)
        value = _varint(file)
        if kind == 2 and value <= size:
            file.seek(value, os.SEEK_CUR)
        elif kind != 0:
            return False
        has_graph |= field == GRAPH_FIELD
    return False


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = (file.read(1) or b"\0")[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value
