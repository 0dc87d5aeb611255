"""The engine's settings, under moshi-server's names."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...common.errors import SetupError
from .slots import Guidance, PaddingBonus, Temperature

logger = logging.getLogger(__name__)

KYUTAI_MODEL = "kyutai/tts-1.6b-en_fr"  # moshi-server's default
DEFAULT_TEMPERATURE = 0.6
MAX_DEVICES = 16
_DEVICE = r" *(cpu|cuda(:[0-9]{1,3})?) *"
DEVICES_PATTERN = rf"^{_DEVICE}(,{_DEVICE}){{0,{MAX_DEVICES - 1}}}$"  # Each device in the list gets a worker.
Dtype = Literal["float32", "bfloat16", "float16", "int8", "int4"]


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    hf_repo: str | Path = KYUTAI_MODEL
    # Each a path, or hf://OWNER/REPO/FILE.
    config_path: str | Path | None = None
    moshi_weight: str | Path | None = None
    mimi_weight: str | Path | None = None
    tokenizer: str | Path | None = None
    device: str = "cuda"
    dtype: Dtype | None = None
    codec_dtype: Literal["float32", "float16"] | None = None  # Mimi's, within Kyutai's model
    eager: bool = False  # no graphs and no compiled kernels
    max_rows: int | None = Field(default=None, ge=1)
    cache_mb: int | None = Field(default=None, ge=1)
    n_q: int | None = Field(default=None, ge=1)

    voice_folder: str | Path | list[str | Path] | None = None
    default_voice: str | None = None
    prefetch_voices: bool = False
    voice_encoder: Path | None = None

    temp: Temperature = DEFAULT_TEMPERATURE
    cfg_coef: Guidance = 2.0
    padding_bonus: PaddingBonus = 0.0
    max_padding: int = Field(default=8, ge=0)
    initial_padding: int = Field(default=2, ge=0)
    final_padding: int = Field(default=4, ge=0)
    padding_between: int = Field(default=1, ge=0)

    # moshi-server schedules by this. Here, each stream's deadline does.
    interleaved_text_only: int = Field(default=2, ge=0)
    debug: bool = False
    log_folder: Path | None = None  # It is accepted and unused, as in moshi-server.


def parse_config(values: Mapping[str, Any]) -> Config:
    if unknown := sorted(values.keys() - Config.model_fields.keys()):
        logger.warning("ignoring unknown config keys: %s", ", ".join(unknown))
    try:
        return Config.model_validate(dict(values))
    except ValidationError as error:
        raise SetupError(f"bad config: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """The first fault, by field, without the value: that may be huge, or a user's text."""
    fault = error.errors(include_url=False)[0]
    place = ".".join(map(str, fault["loc"]))
    return f"{place}: {fault['msg']}"[:200].removeprefix(": ")
