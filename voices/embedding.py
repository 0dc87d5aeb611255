"""Kyutai's voice format: one speaker embedding of shape [1, channels, 125]."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from .errors import RequestError, first_line

VOICE_FRAMES = 125
# Far above any encoder's output, and far below what would overflow attention.
MAX_MAGNITUDE = 1e4


@dataclass(frozen=True)
class Embedding:
    values: np.ndarray  # [channels, VOICE_FRAMES], float32
    digest: bytes  # Equal voices share device memory.


def check_embedding(array: np.ndarray, channels: int) -> Embedding:
    if array.shape != (1, channels, VOICE_FRAMES):
        raise RequestError(
            f"a voice must have shape [1, {channels}, {VOICE_FRAMES}], not {list(array.shape)}"
        )
    if array.dtype.kind not in "fiu" or not np.abs(array).max() <= MAX_MAGNITUDE:
        raise RequestError(f"a voice must hold finite numbers of magnitude at most {MAX_MAGNITUDE:g}")
    values = np.array(array[0], np.float32, order="C")
    return Embedding(values, hashlib.sha256(values.data).digest())


def read_embedding(file: Path, channels: int) -> Embedding:
    try:
        # Through torch, because numpy cannot hold bfloat16.
        with safe_open(file, framework="pt") as tensors:
            return check_embedding(tensors.get_tensor("speaker_wavs").float().numpy(), channels)
    except (OSError, SafetensorError, RequestError) as error:
        reason = "it is missing or unreadable" if isinstance(error, OSError) else first_line(error)
        raise RequestError(f"cannot use the voice file {file.name!r}: {reason}") from error
