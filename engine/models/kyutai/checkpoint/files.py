"""Finds a checkpoint's files, on disk or on the Hub, and checks its settings. It needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .....common.errors import SetupError, first_line
from .....common.hub import FILE_SCHEME, download_file, parse_address
from .....common.paths import expand
from .....voices.json_text import parse_json
from ....interface.config import Config
from ....interface.source import SAFETENSORS_SUFFIXES
from .voices import EmbeddingFormat, PrefixFormat

SPEAKER_PLACES = 5  # The cross-attention here is written for exactly this many.
# The tick is written for this architecture. Per key: moshi's default, then the values that we can run.
ARCHITECTURE: dict[str, tuple[Any, tuple[Any, ...]]] = {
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
    "lora_name": (None, (None,)),
    "depformer_pos_emb": ("sin", ("none",)),
    "depformer_norm": (None, (None,)),
    "depformer_gating": ("silu", ("silu",)),
    "depformer_layer_scale": (None, (None,)),
    "depformer_kv_repeat": (1, (1,)),
    "depformer_multi_linear": (False, (True,)),
    "depformer_weights_per_step": (False, (True,)),
}


@dataclass(frozen=True)
class CheckpointFiles:
    config: Path
    language_model: Path
    mimi: Path
    mimi_config: Path | None
    tokenizer: Path
    voices: EmbeddingFormat | PrefixFormat

    @property
    def voice_channels(self) -> int:
        """Of a speaker embedding, or 0 for a model that takes none."""
        return self.voices.channels if isinstance(self.voices, EmbeddingFormat) else 0


def locate(config: Config) -> CheckpointFiles:
    """Download what is not local. A file named in `config` wins over the checkpoint's own."""
    config_file = _find(config, "config.json", config.config_path)
    settings, voices = _read_settings(config_file), voice_format(config)
    return CheckpointFiles(
        config_file,
        _find_weights(config, settings.get("moshi_name", "model.safetensors"), config.moshi_weight),
        _find_weights(
            config,
            settings.get("mimi_name", "tokenizer-e351c8d8-checkpoint125.safetensors"),
            config.mimi_weight,
        ),
        mimi_config_of(config),
        _find(config, settings.get("tokenizer_name", "tokenizer_spm_32k_3.model"), config.tokenizer),
        voices,
    )


def voice_format(config: Config) -> EmbeddingFormat | PrefixFormat:
    settings = _read_settings(_find(config, "config.json", config.config_path))
    if not (speaker := (settings.get("conditioners") or {}).get("speaker_wavs")):
        if config.voice_encoder:
            raise SetupError("this model clones voices on its own: leave out --voice-encoder")
        return PrefixFormat(codebooks=settings["dep_q"], codes=settings["card"])
    suffix = ".{sig}@{epoch}.safetensors".format(**settings["model_id"])
    return EmbeddingFormat(suffix, speaker["tensor"]["dim"], config.voice_encoder is not None)


def mimi_config_of(config: Config) -> Path | None:
    name = _read_settings(_find(config, "config.json", config.config_path)).get("mimi_config_name")
    return _find(config, name) if name else None


def _find_weights(config: Config, name: str, given: str | Path | None) -> Path:
    """moshi would unpickle a file with any other suffix."""
    if (file := _find(config, name, given)).suffix not in SAFETENSORS_SUFFIXES:
        raise SetupError(f"the weights {file.name!r} must be a .safetensors file: pickles can run code")
    return file


def _find(config: Config, name: str, given: str | Path | None = None) -> Path:
    repo = str(config.hf_repo)
    folder = expand(repo)
    if not folder.is_dir() and not parse_address(repo):
        raise SetupError(f"the model {repo!r} is neither a folder nor a Hub id such as OWNER/NAME")
    if on_hub := parse_address(str(given or name), FILE_SCHEME):
        file = download_file(on_hub.repo, on_hub.path)
    elif given is not None:
        file = expand(given)
    elif name.startswith("file://"):
        file = Path(name.removeprefix("file://"))
    else:
        file = folder / name if folder.is_dir() else download_file(repo, name)
    if not file.is_file():
        raise SetupError(f"the checkpoint file {file} does not exist")
    return file


def _read_settings(file: Path) -> dict[str, Any]:
    try:
        settings = parse_json(file.read_bytes())
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot read {file}: {first_line(error)}") from error
    if not isinstance(settings, dict) or not {"tts_config", "model_id"} <= settings.keys():
        raise SetupError(f"{file} does not describe one of Kyutai's TTS models")
    fuser, takes_speaker = settings.get("fuser") or {}, "speaker_wavs" in (settings.get("conditioners") or {})
    attends_to = (fuser.get("cross") or []) if settings.get("cross_attention") else []
    if (
        attends_to != ["speaker_wavs"] * takes_speaker
        or fuser.get("prepend")
        or settings["tts_config"].get("multistream")
    ):
        raise SetupError(
            f"{file}: voxtick runs only single-stream models whose voice is an embedding or a prefix"
        )
    if (
        takes_speaker
        and (places := settings["tts_config"].get("max_speakers", SPEAKER_PLACES)) != SPEAKER_PLACES
    ):
        raise SetupError(f"{file}: voxtick cannot run a model with max_speakers = {places!r}")
    for key, (default, supported) in ARCHITECTURE.items():
        if settings.get(key, default) not in supported:
            raise SetupError(
                f"{file}: voxtick cannot run a model with {key} = {settings.get(key, default)!r}"
            )
    return settings
