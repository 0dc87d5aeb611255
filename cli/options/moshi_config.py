"""Reads moshi-server's TOML files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...common.errors import SetupError
from ...common.hub import FILE_SCHEME, parse_address
from ...engine.interface.config import Config, explain
from ...engine.interface.slots import MAX_SLOTS, SPEAKER_TOKENS
from ...gateway.settings import MOSHI_PATH

# The engine accepts these for moshi-server's sake, and the server does nothing with them.
IDLE_ENGINE_KEYS = {"log_folder", "interleaved_text_only", "debug"}


@dataclass(frozen=True)
class MoshiModule:
    name: str = ""
    path: str = MOSHI_PATH
    slots: int | None = None
    engine: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class MoshiConfig:
    keys: tuple[str, ...] = ()
    modules: tuple[MoshiModule, ...] = (MoshiModule(),)
    warnings: tuple[str, ...] = ()


class _File(BaseModel):
    model_config = ConfigDict(extra="allow")

    authorized_ids: list[str] = []
    modules: dict[str, dict[str, Any]] = {}


class _PyModule(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str
    path: str = Field(default=MOSHI_PATH, pattern=r"^/[^{}?# ]+$")
    batch_size: int | None = Field(default=None, ge=1, le=MAX_SLOTS)
    text_tokenizer_file: str | None = None
    text_bos_token: int = SPEAKER_TOKENS[0]
    py: dict[str, Any] = {}


def parse_moshi_config(path: Path, written: dict[str, Any], honor_n_q: bool) -> MoshiConfig:
    place = ""
    try:
        file = _File.model_validate(written)
        unused, notes, modules = list(file.model_extra or ()), [], []
        for name, table in file.modules.items():
            if (kind := table.get("type")) != "Py":
                notes.append(
                    f"not serving the module {name!r}, of type {kind!r}: only 'Py' is text to speech"
                )
                continue
            place = f"modules.{name}."
            module = _PyModule.model_validate(table)
            engine, idle = _engine_settings(module)
            unused += [place + key for key in idle]
            if not honor_n_q and (n_q := engine.pop("n_q", None)) is not None:
                notes.append(
                    f"not using {place}py.n_q = {n_q}: moshi-server ignores it too, and generates every "
                    "codebook. Pass --honor-n-q for faster and rougher speech"
                )
            modules.append(MoshiModule(name, module.path, module.batch_size, engine))
    except ValidationError as error:
        raise SetupError(place + explain(error)) from None
    if not modules:
        has = ", ".join(f"{name} ({table.get('type')})" for name, table in file.modules.items()) or "none"
        raise SetupError(f"it has no module of type 'Py', which is the one for text to speech. It has {has}")
    if len({module.path for module in modules}) < len(modules):
        raise SetupError("two modules have the same path")
    notes += [f"not using {', '.join(unused)}"] * bool(unused)
    warnings = tuple(f"{path}: {note}" for note in notes)
    return MoshiConfig(tuple(file.authorized_ids), tuple(modules), warnings)


def _engine_settings(module: _PyModule) -> tuple[dict[str, Any], list[str]]:
    """Also returns the keys that have no effect."""
    known = Config.model_fields.keys() - IDLE_ENGINE_KEYS
    engine = {key: value for key, value in module.py.items() if key in known}
    idle = [*(module.model_extra or ()), *(f"py.{key}" for key in module.py if key not in known)]
    idle += ["text_bos_token"] * (module.text_bos_token != SPEAKER_TOKENS[0])
    # moshi-server needs the tokenizer named twice. One on the Hub is a checkpoint's own.
    on_hub = parse_address(module.text_tokenizer_file or "", FILE_SCHEME)
    if on_hub and on_hub.repo != engine.get("hf_repo", Config().hf_repo):
        idle.append("text_tokenizer_file")
    elif module.text_tokenizer_file and not on_hub:
        engine.setdefault("tokenizer", module.text_tokenizer_file)
    return engine, idle
