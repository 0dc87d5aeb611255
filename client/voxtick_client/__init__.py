"""A client for voxtick's `/v1/stream`."""

from .blocking import Client, Context
from .client import AsyncClient
from .context import AsyncContext
from .types import Audio, Event, Flushed, Options, Status, VoxtickError, Word

__all__ = [
    "AsyncClient",
    "AsyncContext",
    "Audio",
    "Client",
    "Context",
    "Event",
    "Flushed",
    "Options",
    "Status",
    "VoxtickError",
    "Word",
]
