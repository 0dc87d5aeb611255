"""What to load under a name: the body of `PUT /v1/models/{name}`, and a model's table in a config file."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ...engine.interface.config import DEVICES_PATTERN, Dtype
from ...engine.interface.slots import MAX_SLOTS

INHERITED = {"temp", "cfg_coef", "padding_bonus"}  # from the server's own options
Address = Annotated[str, Field(min_length=1, max_length=4096)]


class LoadRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"source": "piper"}]})

    source: Address = Field(description="A Hub id, a folder, a codec's file, `piper` or `kokoro`.")
    device: str | None = Field(default=None, pattern=DEVICES_PATTERN, description="Default: the server's.")
    dtype: Dtype | None = None
    slots: Annotated[int, Field(ge=1, le=MAX_SLOTS)] | Literal["auto"] | None = None
    voices: Address | Annotated[list[Address], Field(max_length=16)] | None = None
    default_voice: str | None = None
    compile: bool | None = Field(default=None, description="`false` for no graphs and no compiled kernels.")
    n_q: int | None = Field(default=None, ge=1)
    cache_mb: int | None = Field(default=None, ge=1)

    def engine_settings(self, find_voices: Callable[[str], str]) -> dict[str, Any]:
        """The keys of the engine's `Config` that it sets, apart from the source."""
        settings: dict[str, Any] = {}
        if self.voices is not None:
            voices = [self.voices] if isinstance(self.voices, str) else self.voices
            settings["voice_folder"] = list(map(find_voices, voices))
        if self.compile is not None:
            settings["eager"] = not self.compile
        return settings | self.model_dump(
            include={"device", "dtype", "default_voice", "n_q", "cache_mb"}, exclude_none=True
        )
