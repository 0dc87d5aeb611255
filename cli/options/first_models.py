"""Settles which models a server starts with, from its options and its config file."""

import logging
import re
from typing import Any

from ...common.errors import SetupError
from ...common.paths import expand
from ...engine.interface.config import KYUTAI_MODEL, Config, parse_config
from ...engine.interface.family import ModelFamily
from ...engine.interface.messages import Load, Slots, loads_for
from ...gateway.models.table import NAME_PATTERN, NAME_RULE, name_for
from ...gateway.settings import MOSHI_PATH
from .moshi_config import MoshiConfig, MoshiModule
from .shared import choose_model

logger = logging.getLogger(__name__)

CHECKPOINT_KEYS = {"config_path", "moshi_weight", "mimi_weight", "tokenizer"}
KYUTAI_KEYS = {"voice_folder", "default_voice", "voice_encoder", "n_q", "dtype", "device"}


def first_models(
    file: MoshiConfig, options: dict[str, Any], slots: Slots | None, name: str | None
) -> tuple[dict[str, list[Load]], dict[str, str | None]]:
    """The models by name, and which of them each of moshi-server's paths serves. The first is the default."""
    if name is not None and not re.fullmatch(NAME_PATTERN, name):
        raise SetupError(f"--name takes {NAME_RULE}")
    models: dict[str, list[Load]] = {}
    paths: dict[str, str | None] = {}
    for module in file.modules:
        family, config = _choose(module, options)
        own = name_for(module.name) if len(file.modules) > 1 else _name_of(family, config)
        paths[module.path] = own if models else None
        add_model(models, (not models and name) or own, loads_for(family, config, slots or module.slots))
    for warning in file.warnings:
        logger.warning("%s", warning)
    return models, paths | {MOSHI_PATH: paths.get(MOSHI_PATH)}


def add_model(models: dict[str, list[Load]], name: str, loads: list[Load]) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise SetupError(f"a model's name is {NAME_RULE}, and not {name!r}")
    if name in models:
        raise SetupError(f"two models would be named {name!r}: rename one in the config file")
    models[name] = loads


def _choose(module: MoshiModule, options: dict[str, Any]) -> tuple[ModelFamily, Config]:
    """Options win over the file, and leave out what the file says about another model or other voices."""
    written = module.engine
    # A file that names a checkpoint's parts has asked for Kyutai's model, with a GPU or without.
    own = written.get("hf_repo") or (KYUTAI_MODEL if CHECKPOINT_KEYS & written.keys() else None)
    model = options.get("hf_repo", own and str(own))
    device, config_path = written.get("device"), written.get("config_path") if model == own else None
    choice = choose_model(model, options.get("device"), device and str(device), config_path)
    logger.info("%s", choice)

    unfit: set[str] = set()
    if choice.source != (own or KYUTAI_MODEL):
        unfit = CHECKPOINT_KEYS | (KYUTAI_KEYS if choice.family.is_built_in else set())
    if "voice_folder" in options:
        unfit = unfit | {"default_voice"}
    if dropped := sorted(unfit & written.keys() - options.keys()):
        keys = ", ".join(f"modules.{module.name}.py.{key}" for key in dropped)
        logger.warning("not using %s: the model or its voices are not those of the config file", keys)
    kept = {key: value for key, value in written.items() if key not in unfit}
    return choice.family, parse_config(kept | options | {"hf_repo": choice.source, "device": choice.device})


def _name_of(family: ModelFamily, config: Config) -> str:
    return name_for(family.name if family.is_built_in else str(expand(config.hf_repo).resolve()))
