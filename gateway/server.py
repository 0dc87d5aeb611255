"""Runs the web server and the engine together."""

import asyncio
import errno
import os
import socket
from collections.abc import Callable

import uvicorn

from ..engine.messages import Load
from ..voices.errors import SetupError
from .app import create_app
from .dispatcher import Dispatcher
from .engine_process import start_engine
from .settings import MAX_MESSAGE_BYTES, Settings

SHUTDOWN_SECONDS = 5
SEND_BUFFER_BYTES = 2**16


def listen(host: str, port: int) -> socket.socket:
    """Before the model loads, so that a port in use is found at once."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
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


async def serve(
    listener: socket.socket, request: Load, settings: Settings, on_ready: Callable[[], None]
) -> None:
    """Returns after SIGINT or SIGTERM. Raises if the engine cannot start, or stops."""
    async with start_engine(request) as engine:
        dispatcher = Dispatcher(engine, request.slots, settings)
        config = uvicorn.Config(
            create_app(dispatcher, str(request.config.hf_repo), request.config.device),
            log_level="warning",  # The access log would show `auth_id`.
            lifespan="off",
            ws="websockets-sansio",
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_ping_timeout=None,  # A ping can wait behind minutes of unplayed audio.
            ws_per_message_deflate=False,  # Audio hardly compresses.
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(config)

        async def run_engine() -> None:
            try:
                await dispatcher.load()
                on_ready()
                await dispatcher.run()
            finally:
                server.should_exit = True  # Seen at its next tick, by when failed streams have been told.

        running = asyncio.create_task(run_engine())
        try:
            await server.serve([listener])
            if running.done():
                running.result()
        finally:
            running.cancel()
