"""Turns a recording into a voice: a prefix of codes, or with Kyutai's voice encoder, an embedding."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from moshi.models import loaders
from safetensors.torch import load_file

from ....common.errors import SetupError, first_line
from ....voices.embedding import VOICE_FRAMES, Embedding, check_embedding
from ....voices.recording import Prefix, Recording
from ...codecs.families.mimi import MimiEncoder
from ...codecs.nn.staging import Staged
from ...codecs.weights.undrawn import Undrawn
from ...interface.slots import FRAME_SAMPLES

ENCODER_PARTS = ("encoder.", "encoder_transformer.", "downsample.")
UNFINISHED_FRAMES = 2  # As in moshi, the clip's last frames are left out.


class PrefixEncoder:
    def __init__(self, mimi: Any, codebooks: int, device: torch.device) -> None:
        encoder = MimiEncoder(mimi, codebooks)
        self._encode = Staged(encoder, device)

    def __call__(self, recording: Recording) -> Prefix:
        codes = self._encode(torch.tensor(recording.pcm))[:, :-UNFINISHED_FRAMES]
        return Prefix.of(codes.numpy())


class EmbeddingEncoder:
    def __init__(self, file: Path, channels: int, mimi_config: Path | None, device: torch.device) -> None:
        """It is a Mimi of the published size, unless the checkpoint's own is as wide as the embeddings."""
        config = json.loads(mimi_config.read_bytes()) if mimi_config else None
        with Undrawn():  # Only the parts that the file must have are kept.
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
        encoder = MimiEncoder(mimi, None)
        self._channels = channels
        self._encode = Staged(encoder, device)

    def __call__(self, recording: Recording) -> Embedding:
        pcm = np.pad(recording.pcm, (0, VOICE_FRAMES * FRAME_SAMPLES - len(recording.pcm)))
        return check_embedding(self._encode(torch.from_numpy(pcm))[None].numpy(), self._channels)
