"""Reads a config file: voxtick's own, or one of moshi-server's."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ...common.errors import SetupError, first_line
from ...common.paths import expand
from ...engine.interface.config import explain
from ...engine.models.registry import FAMILIES
from ...gateway.api.load_request import LoadRequest
from ..files.text import read_text
from .moshi_config import MoshiConfig, parse_moshi_config
from .values import check_names, check_options, option_names

PATH_OPTIONS = ("voices", "voice_encoder", "model_root", "pronunciations")


@dataclass(frozen=True)
class ConfigFile:
    options: dict[str, Any] = field(default_factory=dict)
    models: dict[str, LoadRequest] = field(default_factory=dict)
    moshi: MoshiConfig = field(default_factory=MoshiConfig)
    aliases: tuple[str, ...] = ()  # as `--alias` takes them, which adds to these


def read_config(path: Path, honor_n_q: bool = False) -> ConfigFile:
    try:
        written = tomllib.loads(read_text(path))
        aliases = _aliases(written.pop("alias", []))
        if "modules" in written and "models" not in written:
            return ConfigFile(moshi=parse_moshi_config(path, written, honor_n_q), aliases=aliases)
        return _own_config(written, path.parent, aliases)
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path} is not TOML: {first_line(error)}") from None
    except SetupError as error:
        raise SetupError(f"{path}: {error}") from None


def _aliases(written: object) -> tuple[str, ...]:
    if isinstance(written, dict):
        if nested := [name for name, target in written.items() if not isinstance(target, str)]:
            raise SetupError(f'alias.{nested[0]} must be a string. Quote a name with a dot: "a.b" = "voice"')
        written = list(map("=".join, written.items()))
    return tuple(check_options({"alias": written})["alias"])


def _own_config(written: dict[str, Any], folder: Path, aliases: tuple[str, ...]) -> ConfigFile:
    check_names(written, {*option_names(), "models"} - {"config", "cpu", "silent"})  # moshi-server's flags
    tables = written.pop("models", {})
    is_tables = isinstance(tables, dict) and all(isinstance(each, dict) for each in tables.values())
    if not is_tables or isinstance(written.get("model"), dict):
        raise SetupError('write each model as a table [models.NAME], with a line such as source = "piper"')
    options = check_options(written)
    options |= {name: _beside(folder, options[name]) for name in PATH_OPTIONS if name in options}
    if "model" in options and options["model"] not in tables:
        options["model"] = _source(folder, options["model"])
    models = {name: _model(name, table, folder) for name, table in tables.items()}
    return ConfigFile(options, models, aliases=aliases)


def _model(name: str, table: dict[str, Any], folder: Path) -> LoadRequest:
    place = f"models.{name}."
    if stray := table.keys() & {*option_names()} - {*LoadRequest.model_fields, "model"}:
        raise SetupError(
            f"a model's table cannot have {min(stray)}: above the first table, it is for the server or its "
            "default model"
        )
    if any(isinstance(each, dict) for each in table.values()):
        raise SetupError(f'{place[:-1]} holds a table. Quote a name with a dot: [models."a.b"]')
    if "model" in table:
        raise SetupError(f"unknown key '{place}model': write source")
    check_names(table, LoadRequest.model_fields, place)
    try:
        model = LoadRequest.model_validate(table)
    except ValidationError as error:
        raise SetupError(place + explain(error)) from None
    voices = model.voices and _beside(folder, model.voices)
    return model.model_copy(update={"source": _source(folder, model.source), "voices": voices})


def _source(folder: Path, source: str) -> str:
    """What looks like a relative path may be an id on the Hub."""
    is_beside = not FAMILIES.built_in(source) and (folder / expand(source)).exists()
    return _beside(folder, source) if is_beside else source


def _beside(folder: Path, path: Any) -> Any:
    """So that the file means the same from whichever folder the server is started."""
    if isinstance(path, list):
        return [_beside(folder, each) for each in path]
    return path if not path or "://" in str(path) else type(path)((folder / expand(path)).absolute())
