"""Turns a recording into a voice: a prefix of codes, or with Kyutai's voice encoder, an embedding."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from moshi.models import loaders
from moshi.utils.compile import no_compile
from safetensors.torch import load_file
from torch import Tensor

from ...voices.embedding import VOICE_FRAMES, Embedding, check_embedding
from ...voices.errors import SetupError, first_line
from ...voices.recording import Prefix, Recording
from ..codecs.staging import Staged
from ..slots import FRAME_SAMPLES

ENCODER_PARTS = ("encoder.", "encoder_transformer.", "downsample.")
UNFINISHED_FRAMES = 2  # As in moshi, the clip's last frames are left out.


class PrefixEncoder:
    def __init__(self, mimi: Any, codebooks: int, device: torch.device) -> None:
        """Takes `mimi` over, and drops its decoder."""
        mimi.set_num_codebooks(codebooks)
        self._encode = _staged(mimi, mimi.encode, device)

    def __call__(self, recording: Recording) -> Prefix:
        codes = self._encode(torch.tensor(recording.pcm)[None, None])[0, :, :-UNFINISHED_FRAMES]
        return Prefix.of(codes.numpy())


class EmbeddingEncoder:
    def __init__(self, file: Path, channels: int, mimi_config: Path | None, device: torch.device) -> None:
        """It is a Mimi of the published size, unless the checkpoint's own is as wide as the embeddings."""
        config = json.loads(mimi_config.read_bytes()) if mimi_config else None
        mimi: Any = loaders.get_mimi(
            None, config if config and config["seanet"]["dimension"] == channels else None
        )
        try:
            state = {
                name: tensor for name, tensor in load_file(file).items() if name.startswith(ENCODER_PARTS)
            }
            missing = mimi.load_state_dict(state, strict=False).missing_keys
            if any(name.startswith(ENCODER_PARTS) for name in missing):
                raise ValueError("it lacks the weights of Mimi's encoder")
        except Exception as error:  # Damaged files fail in each loader's own way.
            raise SetupError(f"cannot load the voice encoder {file}: {first_line(error)}") from error
        mimi.quantizer = None
        self._channels = channels
        self._encode = _staged(mimi, lambda pcm: mimi.encode_to_latent(pcm, quantize=False), device)

    def __call__(self, recording: Recording) -> Embedding:
        pcm = np.pad(recording.pcm, (0, VOICE_FRAMES * FRAME_SAMPLES - len(recording.pcm)))
        return check_embedding(self._encode(torch.from_numpy(pcm)[None, None]).numpy(), self._channels)


def _staged(mimi: Any, encode: Callable[[Tensor], Tensor], device: torch.device) -> Staged:
    def uncompiled(pcm: Tensor) -> Tensor:
        with no_compile():  # Compiling would take a minute, and a compiler.
            return encode(pcm)

    mimi.decoder = mimi.decoder_transformer = mimi.upsample = None
    return Staged(mimi, uncompiled, device)
