"""The models that are loaded, by name."""

import asyncio
import logging
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from ...common.errors import RequestError
from ...common.logs import fields
from ...engine.interface.messages import Load
from ..settings import Settings
from .gateway_load import GatewayLoad
from .loaded import LoadedModel

logger = logging.getLogger(__name__)

DEFAULT = "default"
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
NAME_RULE = "1 to 64 letters, digits, dots, dashes and underscores"


def name_for(source: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", PurePath(source).name).strip("._-")[:64] or DEFAULT


class ModelTable:
    """A model that is replaced or unloaded retires: it takes no new streams, and stops after its last."""

    def __init__(self, load: GatewayLoad, settings: Settings) -> None:
        self.is_starting = True
        self.awaited: set[str] = set()  # the first models, while the server starts
        self.loaded_at: dict[str, int] = {}
        self._load, self._settings = load, settings
        self._current: dict[str, LoadedModel] = {}
        self._loading: dict[str, LoadedModel] = {}
        self._retiring: dict[LoadedModel, asyncio.Task[None]] = {}
        self._one_load = asyncio.Lock()  # A model sizes itself by the memory that is free.

    @property
    def current(self) -> Mapping[str, LoadedModel]:
        return self._current

    @property
    def running(self) -> list[LoadedModel]:
        return [*self._current.values(), *self._retiring]

    @property
    def loading(self) -> list[LoadedModel]:
        return list(self._loading.values())

    @property
    def default(self) -> LoadedModel | None:
        return self._current.get(DEFAULT) or next(iter(self._current.values()), None)

    def find(self, name: str | None) -> LoadedModel:
        """By its name, or else by its source."""
        if model := self._named(name):
            return model
        if self.is_starting or name in self._loading:
            raise RequestError("the model is not ready", "overloaded")
        if name is None:
            raise RequestError("no model is loaded", "overloaded")
        raise self._unknown(name)

    def knows(self, name: str) -> bool:
        return name in self._loading or name in self.awaited or self._named(name) is not None

    def _named(self, name: str | None) -> LoadedModel | None:
        if name is None or name == DEFAULT:
            return self.default
        by_source = (each for each in self._current.values() if str(each.config.hf_repo) == name)
        return self._current.get(name) or next(by_source, None)

    def check_any_has_room(self) -> None:
        """For a new socket that has yet to name a model. If none could serve it, another server may."""
        serving = [model for model in self._current.values() if model.is_serving]
        if not serving:
            raise RequestError("the engine is restarting", "overloaded")
        if all(model.allocator.is_full for model in serving):
            raise RequestError("there is no room for a stream, and the queue is full", "overloaded")

    async def load(self, name: str, requests: Sequence[Load]) -> LoadedModel:
        """It takes over only once it is warm, so a failure changes nothing."""
        self._check_not_loading(name)
        if len(self.running) + len(self._loading) >= (limit := self._settings.max_models):
            raise RequestError(f"the limit is {limit} models, with those that load or retire", "conflict")
        model = self._loading[name] = LoadedModel(name, requests, self._load, self._settings)
        try:
            async with self._one_load:
                await model.start()
        except BaseException:
            await model.stop()
            del self._loading[name]
            self._forget_if_gone(model)
            raise
        del self._loading[name]
        old, self._current[name], self.loaded_at[name] = self._current.get(name), model, int(time.time())
        source = str(model.config.hf_repo)
        logger.info("model loaded", extra=fields(model=name, source=source, slots=model.allocator.slots))
        if old:
            await self._retire(old)
        return model

    async def unload(self, name: str) -> int:
        """Returns the streams that have yet to finish. With none, its memory is free."""
        self._check_not_loading(name)
        if name not in self._current:
            raise self._unknown(name)
        del self.loaded_at[name]
        return await self._retire(self._current.pop(name))

    async def close(self) -> None:
        models = [*self.running, *self.loading]
        for task in self._retiring.values():
            task.cancel()
        await asyncio.gather(*(model.stop() for model in models))

    async def _retire(self, model: LoadedModel) -> int:
        async def stop_when_empty() -> None:
            await model.usage.is_unused.wait()
            await model.stop()
            del self._retiring[model]
            self._forget_if_gone(model)
            logger.info("model unloaded", extra=fields(model=model.name, source=str(model.config.hf_repo)))

        stopping = self._retiring[model] = asyncio.create_task(stop_when_empty())
        if not (streams := model.usage.count):
            await asyncio.wait([stopping])
        return streams

    def _forget_if_gone(self, model: LoadedModel) -> None:
        if all(other.name != model.name for other in (*self.running, *self.loading)):
            model.metrics.remove()

    def _check_not_loading(self, name: str) -> None:
        if name in self._loading:
            raise RequestError(f"the model {name!r} is being loaded: wait for that to finish", "conflict")

    def _unknown(self, name: str) -> RequestError:
        has = ", ".join(map(repr, self._current)) or "none"
        return RequestError(f"unknown model {name!r:.200}: this server has {has}", "unknown_model")
