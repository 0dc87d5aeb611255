"""Settles how the models in a config file's tables are loaded."""

import logging
from collections.abc import Mapping

from ...common.errors import SetupError
from ...engine.interface.config import parse_config
from ...engine.interface.messages import Load, loads_for
from ...gateway.api.load_request import INHERITED, LoadRequest
from ...gateway.models.table import DEFAULT
from .first_models import add_model
from .serve import ServeOptions
from .shared import choose_model

logger = logging.getLogger(__name__)

FOR_EVERY_MODEL = {"device", "eager", *INHERITED}  # The other options describe the default model.


def models_of_tables(
    tables: Mapping[str, LoadRequest],
    earlier: Mapping[str, list[Load]],
    options: ServeOptions,
    given: ServeOptions,
) -> dict[str, list[Load]]:
    """Adds them to the `earlier` ones. `options` has the file's own too, and `given` only the user's."""
    models, default = dict(earlier), options.model or DEFAULT
    if DEFAULT in tables and default != DEFAULT:
        raise SetupError(f"the table [models.{DEFAULT}] and the option model both set the default: keep one")
    for name in sorted(tables, key=lambda name: name != default):
        is_default = not models
        add_model(
            models, (is_default and options.name) or name, _loads(tables[name], is_default, options, given)
        )
    return models


def _loads(table: LoadRequest, is_default: bool, options: ServeOptions, given: ServeOptions) -> list[Load]:
    """A table beats the top of its file, and an option beats both."""
    weak, strong = (
        {key: value for key, value in each.engine_settings().items() if is_default or key in FOR_EVERY_MODEL}
        for each in (options, given)
    )
    if "voice_folder" in strong:
        strong.setdefault("default_voice", None)
    # The server's device gives way to a model that runs only on a CPU.
    choice = choose_model(table.source, None if "device" in strong else table.device, weak.get("device"))
    logger.info("%s", choice)
    settings = (
        weak | table.engine_settings(str) | strong | {"hf_repo": choice.source, "device": choice.device}
    )
    slots = given.slot_count() or table.slots or options.slot_count()
    return loads_for(choice.family, parse_config(settings), slots)
