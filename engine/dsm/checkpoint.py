"""Finds a checkpoint's files, on disk or on the Hub, and has moshi load them."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from moshi.models import loaders
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor

from ...voices.errors import SetupError, first_line
from ...voices.hub import download_file
from ..config import Config

HUB_VOICES = "hf-snapshot://kyutai/tts-voices"

# The tick is written for this architecture. Per key: moshi's default, then the values that we can run.
ARCHITECTURE: dict[str, tuple[Any, tuple[Any, ...]]] = {
    "cross_attention": (False, (True,)),
    "norm": ("layer_norm", ("rms_norm", "rms_norm_f32")),
    "gating": ("none", ("silu",)),
    "positional_embedding": ("sin", ("rope",)),
    "causal": (True, (True,)),
    "layer_scale": (None, (None,)),
    "kv_repeat": (1, (1,)),
    "norm_emb": (False, (False,)),
    "bias_proj": (False, (False,)),
    "quantize": (False, (False,)),
    "lora": (False, (False,)),
    "depformer_pos_emb": ("sin", ("none",)),
    "depformer_norm": (None, (None,)),
    "depformer_gating": ("silu", ("silu",)),
    "depformer_layer_scale": (None, (None,)),
    "depformer_kv_repeat": (1, (1,)),
    "depformer_multi_linear": (False, (True,)),
    "depformer_weights_per_step": (False, (True,)),
}


@dataclass(frozen=True)
class Files:
    config: Path
    language_model: Path
    mimi: Path
    mimi_config: Path | None
    tokenizer: Path
    voices: str  # where to look for voices
    voice_suffix: str


@dataclass(frozen=True)
class Checkpoint:
    """moshi's modules, on the CPU. Only their weights are used."""

    lm: Any
    mimi: Any
    tokenizer: SentencePieceProcessor
    audio_delay: int  # steps by which audio lags text
    lookahead: int  # words by which the second text stream leads


def locate(config: Config) -> Files:
    """Download what is not local. A file named in `config` wins over the checkpoint's own."""
    repo = str(config.hf_repo)
    folder = _expand(repo)
    if not folder.is_dir() and (repo.count("/") != 1 or repo.startswith((".", "/", "~"))):
        raise SetupError(f"the model {repo!r} is neither a folder, a Hub id such as OWNER/NAME, nor 'piper'")

    def find(name: str, given: Path | None = None) -> Path:
        if given is not None:
            file = _expand(given)
        elif name.startswith("hf://"):
            owner, model, path = name.removeprefix("hf://").split("/", 2)
            file = download_file(f"{owner}/{model}", path)
        elif name.startswith("file://"):
            file = Path(name.removeprefix("file://"))
        else:
            file = folder / name if folder.is_dir() else download_file(repo, name)
        if not file.is_file():
            raise SetupError(f"the checkpoint file {file} does not exist")
        return file

    config_file = find("config.json", config.config_path)
    settings = _read_settings(config_file)
    mimi_config = settings.get("mimi_config_name")
    own_voices = str(folder / "voices") if folder.is_dir() else HUB_VOICES
    return Files(
        config_file,
        find(settings.get("moshi_name", loaders.MOSHI_NAME), config.moshi_weight),
        find(settings.get("mimi_name", loaders.MIMI_NAME), config.mimi_weight),
        find(mimi_config) if mimi_config else None,
        find(settings.get("tokenizer_name", loaders.TEXT_TOKENIZER_NAME), config.tokenizer),
        str(config.voice_folder or own_voices),
        ".{sig}@{epoch}.safetensors".format(**settings["model_id"]),
    )


def load(files: Files) -> Checkpoint:
    try:
        info = loaders.CheckpointInfo.from_hf_repo(
            "", files.language_model, files.mimi, files.tokenizer, files.config, files.mimi_config
        )
        # In the type that the file has, so that loading neither rounds nor copies the weights.
        with safe_open(files.language_model, framework="pt") as tensors:
            stored: torch.dtype = tensors.get_tensor("text_linear.weight").dtype
        mimi = info.get_mimi()
        return Checkpoint(
            info.get_moshi(dtype=stored),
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


def _expand(path: str | Path) -> Path:
    return Path(os.path.expandvars(path)).expanduser()


def _read_settings(file: Path) -> dict[str, Any]:
    try:
        settings = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot read {file}: {first_line(error)}") from error
    if not isinstance(settings, dict) or not {"tts_config", "model_id"} <= settings.keys():
        raise SetupError(f"{file} does not describe one of Kyutai's TTS models")
    if settings.get("fuser", {}).get("cross") != ["speaker_wavs"] or settings["tts_config"].get(
        "multistream"
    ):
        raise SetupError(f"{file}: voxtick runs only single-stream models that take a speaker embedding")
    for key, (default, supported) in ARCHITECTURE.items():
        if settings.get(key, default) not in supported:
            raise SetupError(
                f"{file}: voxtick cannot run a model with {key} = {settings.get(key, default)!r}"
            )
    return settings
