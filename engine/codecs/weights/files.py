"""Finds a codec's file, on disk or on the Hub. It needs no torch."""

import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import filter as matching
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ....common.errors import SetupError
from ....common.hub import FILE_SCHEME, download_file, parse_address
from ...interface.source import ModelSource

PUBLISHED_NAMES = ("*.nemo", "codec.pth", "speech_tokenizer_v2.onnx", "s3gen.safetensors", "s3gen.pt")
MOSHIS_MIMI = "tokenizer-*.safetensors"  # beside a language model
CODECS = "NanoCodec, Fish's codec, Mimi or the S3 tokenizer v2"
# Each is found in the names of one codec's tensors, and tells that codec from other models.
FISH_MARK = "quantizer.semantic_quantizer."
MIMI_MARK = "decoder_transformer."
S3_MARK = "encoder.blocks.0.attn.fsmn_block."
MAX_INDEX_BYTES = 2**24


@dataclass(frozen=True)
class CodecFile:
    path: Path
    settings: Callable[[str], dict[str, Any]]  # reads a JSON file beside it, if there is one


def holds_codec(source: ModelSource) -> bool:
    """Whether a folder or repository has a codec under its published name, or as its only file of weights.

    On disk, such a lone file is a codec only if its tensors do not say otherwise. On the Hub that could cost
    a download of gigabytes, so the loader is left to find out.
    """
    if _published(source):
        return True
    if len(weights := source.weight_names) != 1:
        return False
    index = _tensor_index(source.fetch(weights[0])) if source.is_folder else None
    return index is None or any(mark in index for mark in (FISH_MARK, MIMI_MARK, S3_MARK))


def locate(address: str) -> CodecFile:
    if on_hub := parse_address(address, FILE_SCHEME):
        return CodecFile(download_file(on_hub.repo, on_hub.path), ModelSource(on_hub.repo).settings)
    source = ModelSource(address)
    if source.is_file:
        if not source.path.is_file():
            raise SetupError(f"the codec's file {address} does not exist")
        return CodecFile(source.path, ModelSource(str(source.path.parent)).settings)
    if not (source.is_folder or source.is_repo):
        raise SetupError(f"the codec {address!r} is neither a file, a folder nor a Hub id such as OWNER/NAME")
    weights = source.weight_names
    found = _published(source) or (weights if len(weights) == 1 else matching(source.names, MOSHIS_MIMI))
    if not found:
        raise SetupError(f"found no codec in {address}: name the file of {CODECS}")
    if len(found) > 1:
        raise SetupError(f"{address} has several codecs: name one file, such as {found[0]}")
    return CodecFile(source.fetch(found[0]), source.settings)


def _published(source: ModelSource) -> list[str]:
    return next(filter(None, (matching(source.names, pattern) for pattern in PUBLISHED_NAMES)), [])


def _tensor_index(file: Path) -> str | None:
    """A text that contains the name of each tensor. `None` for a damaged file, or a format with no index."""
    if not file.is_file():  # Opening a named pipe would wait for ever.
        return None
    with suppress(OSError, SafetensorError), safe_open(file, framework="numpy") as tensors:
        return "\n".join(tensors.keys())
    # PyTorch keeps the names in a pickle within a zip file. It is searched as bytes, and never unpickled.
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        for name in matching(archive.namelist(), "*/data.pkl"):
            with archive.open(name) as index:
                return index.read(MAX_INDEX_BYTES).decode("latin-1")
    return None
