"""What all of a server's sessions and routes share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ...common.errors import RequestError
from ...engine.interface.family import FamilyRegistry
from ...engine.interface.messages import Load
from ..audio.pool import ConversionPool
from ..models.gateway_load import GatewayLoad
from ..models.sources import AllowedSources
from ..models.table import ModelTable
from ..settings import Settings
from ..streams.caller import Shared
from .drain import Drain
from .foreign_names import ForeignNames


class Gateway:
    def __init__(
        self, first_models: Mapping[str, Sequence[Load]], settings: Settings, families: FamilyRegistry
    ) -> None:
        """`first_models` has, for each name, a request for each device."""
        self.first_models = first_models
        self.settings = settings
        self.load = GatewayLoad(settings.overload)
        self.models = ModelTable(self.load, settings)
        self.foreign_names = ForeignNames(self.models, settings.aliases)
        self.families = families
        started_with = [requests[0] for requests in first_models.values()]
        self.sources = AllowedSources(settings.model_roots, settings.hub_owners, started_with, families)
        self.conversions = ConversionPool(settings.tick_timeout, settings.overload)
        self.shared = Shared(settings)
        self.drain = Drain(settings.drain_timeout)
        self.most_sockets = settings.max_sockets  # or fewer, if the process may not open so many files
        self.sockets = self.sockets_without_keys = self.uploads = 0

    async def load_first_models(self) -> None:
        self.models.awaited = set(self.first_models)
        for name, requests in self.first_models.items():
            await self.models.load(name, requests)
        self.models.is_starting, self.models.awaited = False, set()

    def check_ready(self) -> None:
        self.drain.check_not_started()
        self.models.find(None).check_serving()

    @property
    def is_ready(self) -> bool:
        try:
            self.check_ready()
        except RequestError:
            return False
        return True

    @contextmanager
    def counting_socket(self) -> Iterator[None]:
        """A websocket or a request for speech counts against the limit while the block runs."""
        self.drain.check_not_started()
        if self.sockets >= (limit := self.most_sockets):
            raise RequestError(f"the server is at its limit of {limit} sockets", "overloaded")
        self.sockets += 1
        try:
            yield
        finally:
            self.sockets -= 1
