"""Chooses a model and a voice for a client that knows only the names of another service."""

import logging
from collections.abc import Mapping

from cachetools import LRUCache

from ...common.errors import RequestError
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
        model, voice = self._meaning_of(model_name)
        if voice_name:
            if voice_name in self._aliases or self._model_with(voice_name, model):
                voice = self._aliases.get(voice_name, voice_name)
            elif voice is None:
                self._log_once(voice_name, "voice")
        return self._model_for(voice, model), voice

    def with_our_voice(self, model_name: str | None, voice: str) -> LoadedModel:
        """The model for a voice's name that cannot be another service's."""
        return self._model_for(voice, self._meaning_of(model_name)[0])

    def _meaning_of(self, model_name: str | None) -> tuple[LoadedModel | None, str | None]:
        if not model_name:
            return None, None
        if self._models.knows(target := self._aliases.get(model_name, model_name)):
            return self._models.find(target), None
        if model_name not in self._aliases:
            self._log_once(model_name, "model")
        return None, self._aliases.get(model_name)

    def _model_for(self, voice: str | None, named: LoadedModel | None) -> LoadedModel:
        if voice and (found := self._model_with(voice, named)):
            return found
        if voice and not named and self._models.is_starting:
            raise RequestError("no model that is ready has this voice, and others are loading", "overloaded")
        return named or self._models.find(None)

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
