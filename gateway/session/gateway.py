"""What all of a server's routes share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ..engine.messages import Load
from ..voices.errors import RequestError
from .conversion_pool import ConversionPool
from .drain import Drain
from .model_sources import AllowedSources
from .models import Models
from .settings import Settings


class Gateway:
    def __init__(self, first_models: Mapping[str, Sequence[Load]], settings: Settings) -> None:
        """`first_models` has, for each name, a request for each device."""
        self.first_models = first_models
        self.settings = settings
        self.models = Models(settings)
        configs = [requests[0].config for requests in first_models.values()]
        self.sources = AllowedSources(settings.model_roots, settings.hub_owners, configs)
        self.conversions = ConversionPool(settings.tick_timeout)
        self.drain = Drain(settings.drain_timeout)
        self.sockets = self.uploads = 0

    async def load_first_models(self) -> None:
        for name, requests in self.first_models.items():
            await self.models.load(name, requests)
        self.models.is_starting = False

    def check_ready(self) -> None:
        self.drain.check_not_started()
        if self.models.is_starting:
            raise RequestError("the model is not ready", "overloaded")
        self.models.find(None).check_serving()

    @property
    def is_ready(self) -> bool:
        try:
            self.check_ready()
        except RequestError:
            return False
        return True

    @contextmanager
    def connection(self) -> Iterator[None]:
        """A websocket or a request for speech."""
        self.drain.check_not_started()
        if self.sockets >= (limit := self.settings.max_sockets):
            raise RequestError(f"the server is at its limit of {limit} sockets", "overloaded")
        self.sockets += 1
        try:
            yield
        finally:
            self.sockets -= 1
