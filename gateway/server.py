"""Runs the web server and the engine together."""

import asyncio
import errno
import os
import socket
import sys
from collections.abc import Callable

import uvicorn

from ..engine.garbage import settle
from ..engine.messages import Load
from ..voices.errors import SetupError
from .app import create_app
from .dispatcher import Dispatcher
from .engine_process import start_engine
from .runtime import raise_file_limit
from .settings import Settings
from .text.front_end import compile_languages
from .transport import GatheringProtocol

SHUTDOWN_SECONDS = 5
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
        milliseconds = int(
            min(10_000 * settings.send_timeout, 2**31 - 1)
        )  # longer than any format is allowed
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)


async def serve(
    listener: socket.socket, request: Load, settings: Settings, on_ready: Callable[[int], None]
) -> None:
    """Returns after SIGINT or SIGTERM. Raises if the engine cannot start, or stops.

    `on_ready` is given the number of slots.
    """
    _prepare_for_many_sockets(listener, settings)
    async with start_engine(request) as engine:
        compile_languages()
        dispatcher = Dispatcher(engine, settings)
        dispatcher.conversions.grow_if_busy()
        config = uvicorn.Config(
            create_app(dispatcher),
            log_level="warning",  # The access log would show keys.
            lifespan="off",
            ws=GatheringProtocol,
            ws_max_size=settings.max_message_bytes * OVERSIZE_FACTOR,
            ws_ping_timeout=None,  # A ping can wait behind minutes of unplayed audio.
            ws_per_message_deflate=False,  # Audio hardly compresses.
            backlog=BACKLOG,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(config)

        async def run_engine() -> None:
            try:
                await dispatcher.load()
                settle()
                on_ready(dispatcher.slots)
                await dispatcher.run()
            finally:
                server.should_exit = True  # Seen at its next tick, by when failed streams have been told.

        running = asyncio.create_task(run_engine())
        try:
            await server.serve([listener, *(listener.dup() for _ in range(ACCEPTS_PER_TURN - 1))])
            if running.done():
                running.result()
        finally:
            running.cancel()
