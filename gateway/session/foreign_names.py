"""Chooses a model and a voice for a client that knows only the names of another service."""

import logging
from collections.abc import Mapping

from cachetools import LRUCache

from ...common.logs import fields
from ..models.loaded import LoadedModel
from ..models.table import ModelTable

logger = logging.getLogger(__name__)

NAMES_REMEMBERED, LOGGED_CHARACTERS = 1024, 200


class ForeignNames:
    def __init__(self, models: ModelTable, aliases: Mapping[str, str]) -> None:
        self._models, self._aliases = models, aliases
        self._logged = LRUCache[str, bool](NAMES_REMEMBERED)

    def choose(self, model_name: str | None, voice_name: str | None) -> tuple[LoadedModel, str | None]:
        """Either name may be one of ours, an alias, or unknown. `None` stands for the default voice.

        The alias of a model's name may be a voice, which is then used where the voice's name is unknown.
        """
        model = voice = None
        if model_name:
            if self._models.knows(target := self._aliases.get(model_name, model_name)):
                model = self._models.find(target)
            elif model_name in self._aliases:
                voice = target
            else:
                self._log_once(model_name, "model")
        if voice_name:
            if voice_name in self._aliases or self._model_with(voice_name, model):
                voice = self._aliases.get(voice_name, voice_name)
            elif voice is None:
                self._log_once(voice_name, "voice")
        return (voice and self._model_with(voice, model)) or model or self._models.find(None), voice

    def choose_by_one_name(self, name: str | None) -> tuple[LoadedModel, str | None]:
        """For a service whose models are its voices."""
        is_model = name and self._models.knows(self._aliases.get(name, name))
        return self.choose(name, None) if is_model else self.choose(None, name)

    def has_alias(self, name: str) -> bool:
        return name in self._aliases

    def _model_with(self, voice: str, named: LoadedModel | None) -> LoadedModel | None:
        """If the client has named no model of ours, a voice can choose one."""
        models = [named] if named else [self._models.find(None), *self._models.current.values()]
        return next((model for model in models if model.voices.library.knows(voice)), None)

    def _log_once(self, name: str, kind: str) -> None:
        if not self._logged.get(name := name[:LOGGED_CHARACTERS]):
            self._logged[name] = True
            logger.info("using the default %s for a name without an --alias", kind, extra=fields(name=name))
