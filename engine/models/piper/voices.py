"""A Piper voice on disk, checked without the seconds that loading it takes."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from .errors import RequestError

REQUIRED_SETTINGS = {"audio", "espeak", "phoneme_id_map", "num_symbols", "num_speakers"}
GRAPH_FIELD, MAX_FIELDS = 7, 1000


@dataclass(frozen=True)
class PiperFile:
    path: Path
    version: object  # changes with the files


def read_piper_file(path: Path, version: object) -> PiperFile:
    with path.open("rb") as file:
        if not _is_whole_onnx(file):
            raise RequestError("it is incomplete, or not an ONNX file")
    try:
        settings = json.loads(Path(f"{path}.json").read_bytes())
    except FileNotFoundError:
        raise RequestError(f"{path.name}.json is missing") from None
    except (ValueError, RecursionError):
        settings = None
    if not (isinstance(settings, dict) and settings.keys() >= REQUIRED_SETTINGS):
        raise RequestError(f"{path.name}.json is incomplete, or not a Piper voice's settings")
    return PiperFile(path, version)


def _is_whole_onnx(file: BinaryIO) -> bool:
    """Steps over the protobuf's outer fields, which must include a graph and end with the file."""
    size, has_graph = os.fstat(file.fileno()).st_size, False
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
