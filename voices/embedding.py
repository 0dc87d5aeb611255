"""Kyutai's voice format: one speaker embedding of shape [1, channels, 125]."""

import hashlib
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import safetensors
import safetensors.numpy

from ..common.errors import RequestError, first_line

TENSOR = "speaker_wavs"
VOICE_FRAMES = 125
MAX_FILE_BYTES = 2**20
# Far above any encoder's output, and far below what would overflow attention.
MAX_MAGNITUDE = 1e4
FLOAT_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}


@dataclass(frozen=True)
class Embedding:
    values: np.ndarray  # [channels, VOICE_FRAMES], float32
    digest: bytes  # Equal voices share device memory.

    def to_file(self) -> bytes:
        return safetensors.numpy.save({TENSOR: self.values[None]})


def check_embedding(array: np.ndarray, channels: int) -> Embedding:
    if array.shape != (1, channels, VOICE_FRAMES):
        raise RequestError(
            f"a voice must have shape [1, {channels}, {VOICE_FRAMES}], not {list(array.shape)}"
        )
    if array.dtype.kind not in "fiu" or not np.abs(array).max() <= MAX_MAGNITUDE:
        raise RequestError(f"a voice must hold finite numbers of magnitude at most {MAX_MAGNITUDE:g}")
    values = np.array(array[0], np.float32, order="C")
    return Embedding(values, hashlib.sha256(values.data).digest())


def looks_like_embedding(start: bytes) -> bool:
    """A safetensors file starts with the length of its JSON header."""
    return start[4:9] == b"\0\0\0\0{"


def read_embedding(file: BinaryIO, channels: int) -> Embedding:
    # Read rather than mapped: a mapped file that is overwritten would kill the process.
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise RequestError("it is far too large to be a voice embedding")
    if data.startswith(b"version https://git-lfs"):
        raise RequestError("it is a Git LFS pointer: run git lfs pull")
    try:
        tensor = dict(safetensors.deserialize(data)).get(TENSOR)
    except safetensors.SafetensorError as error:
        raise RequestError(f"it is incomplete, or not a safetensors file ({first_line(error)})") from None
    if tensor is None:
        raise RequestError(f"it has no tensor named {TENSOR}, so it is not a voice for this model")
    if tensor["dtype"] == "BF16":  # the upper half of a float32
        values = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
    elif tensor["dtype"] in FLOAT_TYPES:
        values = np.frombuffer(tensor["data"], FLOAT_TYPES[tensor["dtype"]])
    else:
        raise RequestError(f"a voice must hold floats, not {tensor['dtype']}")
    return check_embedding(values.reshape(tensor["shape"]), channels)
