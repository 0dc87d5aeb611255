"""Reads the tensors of a safetensors, PyTorch, NeMo or ONNX file, known by its content."""

import io
import logging
import pickle
import tarfile
import warnings
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any

import torch
import yaml
from safetensors.torch import load_file
from torch import Tensor

from ....common.errors import SetupError

logger = logging.getLogger(__name__)

MAX_CONFIG_BYTES = 2**20
ZIP, GZIP, PICKLE = b"PK\x03\x04", b"\x1f\x8b", b"\x80"


@dataclass(frozen=True)
class WeightFile:
    tensors: dict[str, Tensor]  # Where the format allows, they are mapped, and read only when used.
    settings: dict[str, Any] = field(default_factory=dict)


def read_weight_file(file: Path) -> WeightFile:
    with file.open("rb") as data:
        head = data.read(512)
    if head.startswith(b"version https://git-lfs"):
        raise SetupError("it is a Git LFS pointer: run git lfs pull")
    if head[8:9] == b"{" and int.from_bytes(head[:8], "little") < file.stat().st_size:
        return WeightFile(load_file(file))
    if head.startswith((ZIP, PICKLE)):
        _warn_of_pickle(file)
        return WeightFile(_read_torch(file, mmap=head.startswith(ZIP)))
    if head.startswith(GZIP) or head[257:262] == b"ustar":
        return _read_nemo(file)
    if head.startswith(b"\x08"):  # ONNX starts with its version.
        from .s3_onnx import read_onnx

        return WeightFile(*read_onnx(file))
    raise SetupError("it is not a safetensors, PyTorch, NeMo or ONNX file")


def _warn_of_pickle(file: Path) -> None:
    """Refusing it would leave a plain `pip install`, which moshi holds below 2.10, without most codecs."""
    if torch.__version__ < "2.10":  # It compares as a version, not as text.
        logger.warning(
            "%s is a pickle, and a crafted one can run code under torch %s (CVE-2026-24747): "
            "load only files that you trust, or install torch 2.10 or later",
            file,
            torch.__version__,
        )


def _read_torch(source: Path | IO[bytes], mmap: bool = False) -> dict[str, Tensor]:
    try:
        with warnings.catch_warnings(action="ignore"):
            state = torch.load(source, "cpu", weights_only=True, mmap=mmap)
    except pickle.UnpicklingError as error:
        if "not in the zipfile format" in str(error):
            raise SetupError(
                "it is a pickle in the format from before PyTorch 1.6, which could run code: "
                "if you trust it, load it yourself and write it again with torch.save"
            ) from None
        raise SetupError("it holds more than tensors, or is damaged: a pickle could run code") from None
    if isinstance(state, dict) and isinstance(state.get("state_dict"), dict):
        state = state["state_dict"]
    if not isinstance(state, dict):
        raise SetupError("it is not a state dict")
    return {str(name): value for name, value in state.items() if isinstance(value, Tensor)}


def _read_nemo(file: Path) -> WeightFile:
    """Nothing is extracted to disk."""
    with tarfile.open(file) as archive:
        members = {PurePosixPath(each.name).name: each for each in archive if each.isfile()}

        def read(name: str, limit: int = -1) -> bytes:
            if name not in members or not (data := archive.extractfile(members[name])):
                raise SetupError(f"the archive has no {name}")
            return data.read(limit)

        settings = yaml.safe_load(read("model_config.yaml", MAX_CONFIG_BYTES))
        _warn_of_pickle(file)
        tensors = _read_torch(io.BytesIO(read("model_weights.ckpt")))
    return WeightFile(tensors, settings if isinstance(settings, dict) else {})
