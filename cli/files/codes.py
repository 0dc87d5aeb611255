"""Reads and writes a clip's codes."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...common.errors import RequestError, first_line
from ...voices.json_text import parse_json
from .output import whole_file
from .text import read_text

CODE_SUFFIXES = (".npy", ".json")


def read_codes(file: Path) -> tuple[Any, int | None]:
    """Its codes, unchecked, and any `id_offset`. JSON holds a list, or a body for `/decode`."""
    try:
        if file.suffix.lower() != ".json":
            with file.open("rb") as data:
                return np.lib.format.read_array(data, allow_pickle=False), None
        body = parse_json(read_text(file))
    except (ValueError, EOFError, RecursionError, MemoryError) as error:
        raise RequestError(
            f"it is damaged, or not {' or '.join(CODE_SUFFIXES)} ({first_line(error)})"
        ) from None
    codes, id_offset = (body.get("codes"), body.get("id_offset")) if isinstance(body, dict) else (body, None)
    if not isinstance(codes, list):
        raise RequestError('it must hold a list, or {"codes": list}')
    if id_offset is not None and type(id_offset) is not int:
        raise RequestError("its id_offset must be an integer")
    return codes, id_offset


def write_codes(file: Path, codes: np.ndarray) -> None:
    with whole_file(file) as target:
        if file.suffix.lower() == ".json":
            target.write(json.dumps({"codes": codes.tolist()}).encode())
        else:
            np.save(target, codes)
