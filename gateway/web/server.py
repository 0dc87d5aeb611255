"""Runs the web server and the engine together."""

import asyncio
import errno
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FrameType
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from ...common.errors import SetupError
from ...common.event_loop import raise_file_limit
from ...common.garbage import (
    RETURN_MEMORY_SECONDS,
    collect_rarely,
    freeze_startup_objects,
    return_freed_memory,
)
from ...common.logs import fields
from ...engine.interface.family import FamilyRegistry
from ...engine.interface.messages import Load
from ..session.drain import Drain
from ..session.gateway import Gateway
from ..settings import Settings
from ..text.front_end import compile_languages
from .app import create_app
from .dialect import Dialect
from .inlet import Connections, Inlet
from .transport import SocketLink

logger = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 2
POLL_SECONDS = 0.05
FAREWELL_SECONDS = 0.5  # for the streams that the deadline cuts to be told
BACKLOG = 2048
SEND_BUFFER_BYTES = 2**16
# A message up to this many times the limit is still read, so that its error can name its context.
OVERSIZE_FACTOR = 4
# uvloop takes one connection from each listener in a turn, and a busy server's turns are long.
ACCEPTS_PER_TURN = 16


def listen(host: str, port: int) -> socket.socket:
    """Before the model loads, so that a port in use is found at once."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=BACKLOG)
        # Connections inherit this. With the default of megabytes, a client that reads at playback speed
        # would block each send for longer than the send timeout.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
        return listener
    except socket.gaierror:
        raise SetupError(f"cannot resolve the host {host!r}: choose another with --host") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"port {port} is in use: stop its program or choose another with --port"
            ) from None
        reason = os.strerror(error.errno or 0)
        raise SetupError(f"cannot listen on {host}:{port} ({reason}): check --host and --port") from None


def _prepare_for_many_sockets(listener: socket.socket, settings: Settings) -> None:
    raise_file_limit()
    # Closing waits for unsent data, which a client that has vanished or stopped reading never takes.
    if sys.platform == "linux":
        # Ten times the send timeout is longer than even the leanest format is allowed.
        milliseconds = int(min(10_000 * settings.send_timeout, 2**31 - 1))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)


async def _keep_returning_memory() -> None:
    """Or the gateway would stay about as large as its last burst of big messages made it."""
    while True:
        await asyncio.sleep(RETURN_MEMORY_SECONDS)
        await asyncio.to_thread(return_freed_memory)


class _Server(uvicorn.Server):
    """SIGTERM starts the drain, and a second one ends it. SIGINT stops at once."""

    def __init__(self, config: uvicorn.Config, drain: Drain) -> None:
        super().__init__(config)
        self._drain, self._loop = drain, asyncio.get_running_loop()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig != signal.SIGTERM:
            return super().handle_exit(sig, frame)
        drain = self._drain
        self._loop.call_soon_threadsafe(drain.over.set if drain.started.is_set() else drain.start)

    async def stop_after_drain(self, gateway: Gateway) -> None:
        await self._drain.started.wait()
        logger.info("draining", extra=fields(sockets=gateway.sockets, timeout_s=self._drain.seconds))
        while gateway.sockets or gateway.uploads or self._has_unread_audio():
            await asyncio.sleep(POLL_SECONDS)
            if self._drain.over.is_set():
                await asyncio.sleep(FAREWELL_SECONDS)
                break
        self.should_exit = True

    def _has_unread_audio(self) -> bool:
        """After the exit the kernel sends what it has, but gives up if a websocket's client pings."""
        return any(
            isinstance(each, SocketLink) or each.transport.get_write_buffer_size()
            for each in self.server_state.connections
        )


async def serve(
    listener: socket.socket,
    models: Mapping[str, Sequence[Load]],
    settings: Settings,
    families: FamilyRegistry,
    dialects: Sequence[Dialect],
    on_ready: Callable[[int], None],
) -> None:
    """Returns after SIGINT, or after SIGTERM and the drain. Raises if a model cannot be loaded at first.

    `on_ready` is given the number of slots.
    """
    _prepare_for_many_sockets(listener, settings)
    gateway = Gateway(models, settings, families)
    connections = Connections(gateway)
    config = uvicorn.Config(
        connections.serve(create_app(gateway, dialects)),
        log_config=None,
        log_level="warning",  # At lower levels it logs addresses, with their keys.
        access_log=False,
        lifespan="off",
        http=cast(Any, partial(Inlet, connections, H11Protocol)),
        ws=cast(Any, partial(SocketLink, patience=settings.drain_timeout, pool=gateway.shared.input)),
        ws_max_size=settings.max_message_bytes * OVERSIZE_FACTOR,
        ws_ping_timeout=None,  # A ping can wait behind minutes of unplayed audio.
        ws_per_message_deflate=False,  # Audio hardly compresses.
        backlog=BACKLOG,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = _Server(config, gateway.drain)

    async def load() -> None:
        try:
            await asyncio.gather(gateway.load_first_models(), asyncio.to_thread(compile_languages))
        except Exception:
            server.should_exit = True
            raise
        freeze_startup_objects()
        collect_rarely()
        on_ready(sum(model.allocator.slots for model in gateway.models.running))

    gateway.conversions.grow_if_busy()
    work = load(), server.stop_after_drain(gateway), _keep_returning_memory()
    tasks = loading, *_ = list(map(asyncio.create_task, work))
    try:
        await server.serve([listener, *(listener.dup() for _ in range(ACCEPTS_PER_TURN - 1))])
        if loading.done():
            loading.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await gateway.models.close()
