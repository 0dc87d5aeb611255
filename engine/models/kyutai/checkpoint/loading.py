"""Has moshi load a checkpoint."""

from dataclasses import dataclass
from typing import Any

import torch
from moshi.models import loaders
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor

from .....common.errors import SetupError, first_line
from .....common.garbage import return_file_pages, return_freed_memory
from ....codecs.weights.undrawn import Undrawn
from .files import CheckpointFiles

LARGE_BYTES = 2**20  # Below this, giving memory back takes longer than it is worth.


@dataclass(frozen=True)
class MoshiModules:
    """moshi's modules, on the CPU. Only their weights are used, and the model's stay in its mapped file."""

    lm: Any
    mimi: Any
    tokenizer: SentencePieceProcessor
    audio_delay: int  # steps by which audio lags text
    lookahead: int  # words by which the second text stream leads


def load(files: CheckpointFiles) -> MoshiModules:
    try:
        info = loaders.CheckpointInfo.from_hf_repo(
            "", files.language_model, files.mimi, files.tokenizer, files.config, files.mimi_config
        )
        # In the type that the file has, so that loading neither rounds nor copies the weights.
        with safe_open(files.language_model, framework="pt") as tensors:
            stored: torch.dtype = tensors.get_tensor("text_linear.weight").dtype
        with Undrawn():
            mimi, lm = info.get_mimi(), info.get_moshi(dtype=stored)
        return MoshiModules(
            lm,
            mimi,
            info.get_text_tokenizer(),
            int(info.tts_config["audio_delay"] * mimi.frame_rate),
            info.tts_config.get("second_stream_ahead", 0),
        )
    except Exception as error:  # Damaged files fail in each loader's own way.
        raise SetupError(
            f"cannot load the checkpoint in {files.language_model.parent} ({first_line(error)}): "
            "check that its files are complete and belong together"
        ) from error


def done_with(weight: torch.Tensor) -> None:
    """Call as each part of the model has been converted, so that loading never holds two copies of it all."""
    if weight.nbytes >= LARGE_BYTES:
        return_file_pages(weight.data_ptr())
        return_freed_memory()
