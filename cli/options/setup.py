"""Puts a server's options together with its config file."""

from collections.abc import Mapping
from typing import Any

from ...common.errors import SetupError
from ...engine.interface.messages import Load
from ...gateway.settings import MOSHI_PATH, Settings
from .config_file import ConfigFile, read_config
from .first_models import first_models
from .model_tables import models_of_tables
from .serve import ServeOptions


class Setup:
    def __init__(self, given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> None:
        """`given` has only the options that the user has set. They beat the file's, which beat `defaults`."""
        self._given = ServeOptions.from_values(given)
        path = self._given.config
        self._file = read_config(path, self._given.honor_n_q) if path else ConfigFile()
        values = {**(defaults or {}), **self._file.options, **given}
        values["alias"] = [*self._file.aliases, *(self._given.alias or ())]
        self.options = ServeOptions.from_values(values)

    def resolve(self) -> tuple[dict[str, list[Load]], Settings]:
        """The models by name, with the default first. It logs its choices, and may ask the Hub."""
        options, file = self.options, self._file
        models, paths = {}, {MOSHI_PATH: None}
        if not file.models or options.model not in (None, *file.models):
            engine, slots = options.engine_settings(), options.slot_count()
            models, paths = first_models(file.moshi, engine, slots, options.name)
        models = models_of_tables(file.models, models, options, self._given)
        settings = options.gateway_settings(file.moshi, paths)
        if len(models) > settings.max_models:
            raise SetupError(f"the config file has {len(models)} models: raise max_models to that")
        return models, settings
