"""Stands between each TCP connection and uvicorn, which would read all that comes and wait for ever.

One read can hold 40,000 websocket frames or HTTP chunks, so a large read is passed on in turns. A connection
has a deadline for each request's headers, and the one that has waited longest goes if files run short.
"""

import asyncio
import logging
import resource
from collections.abc import Callable
from typing import Any, cast

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...common.errors import RequestError
from ...common.logs import fields
from ...common.turns import Steps, TimeShare
from ..models.meter import note_refusal
from ..session.gateway import Gateway

logger = logging.getLogger(__name__)

SMALL_READ_BYTES, BYTES_PER_STEP = 256, 2048
STATE = "voxtick.inlet"  # its key in a request's state
OWN_FILES = 128  # for workers, voices, uploads and connections that have only just been accepted
NEWEST_SPARED = 32
SPARE_CONNECTIONS = 64  # for probes and refusals, when the sockets are at their limit


class Connections:
    """All of a server's."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway, self.count = gateway, 0
        self.waiting: dict[Inlet, None] = {}  # for a request, the oldest first
        self.receiving: dict[Inlet, None] = {}  # the body of one
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.limit = 2 * gateway.most_sockets + SPARE_CONNECTIONS
        if files != resource.RLIM_INFINITY:
            self.limit = min(self.limit, max(files - OWN_FILES, files // 2))
        if (sockets := max(self.limit - SPARE_CONNECTIONS, self.limit // 2)) < gateway.most_sockets:
            logger.warning("too few files for --max-sockets: see ulimit -n", extra=fields(sockets=sockets))
            gateway.most_sockets = sockets

    def serve(self, app: ASGIApp) -> ASGIApp:
        """The app, with a connection's deadline lifted while it has a request."""

        async def serving(scope: Scope, receive: Receive, send: Send) -> None:
            inlet: Inlet = scope["state"].pop(STATE)
            inlet.on_request()
            if scope["type"] != "http":
                return await app(scope, receive, send)

            async def receive_body() -> Message:
                nonlocal has_body
                if has_body:
                    return await receive()
                self.receiving[inlet] = None
                try:
                    has_body = not (message := await receive()).get("more_body")
                finally:
                    self.receiving.pop(inlet, None)
                return message

            has_body = False
            try:
                await app(scope, receive_body, send)
            finally:
                inlet.on_response()

        return serving

    def make_room(self) -> None:
        """The newest few connections get a moment for their requests, since one may be a health check."""
        line = self.receiving if self.receiving and len(self.waiting) <= NEWEST_SPARED else self.waiting
        self.receiving.pop(oldest := next(iter(line)), None)
        oldest.give_up(RequestError(f"the server is at its limit of {self.limit} connections", "overloaded"))


class Inlet(asyncio.Protocol):
    """It is the protocol of the real transport, and the transport of uvicorn's protocols."""

    def __init__(
        self,
        connections: Connections,
        make_protocol: Callable[..., asyncio.Protocol],
        app_state: dict[str, Any],
        **arguments: Any,
    ) -> None:
        self._connections = connections
        self._state = app_state | {STATE: self}
        self._inner = make_protocol(app_state=self._state, **arguments)
        self._time = TimeShare(connections.gateway.shared.turns)
        self._deadline: asyncio.TimerHandle | None = None
        self._requests = 0  # that are being served. A pipelined one may begin before the last has returned.
        self._is_idle = False  # It has had a response, and has sent nothing since.
        self._unread, self._position = b"", 0
        self._passing: asyncio.Task[None] | None = None
        self._is_paused = False  # by uvicorn

    # From the network

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport = cast(asyncio.Transport, transport)
        # Bound once, since every batch of audio calls them.
        self.write, self.is_closing = transport.write, transport.is_closing
        self._inner.connection_made(cast(asyncio.Transport, self))
        connections = self._connections
        connections.count += 1
        self._wait_for_request()
        if connections.count > connections.limit:
            connections.make_room()

    def data_received(self, data: bytes) -> None:
        self._is_idle = False
        if len(data) <= SMALL_READ_BYTES and not self._unread:
            return self._inner.data_received(data)
        self._unread, self._position = self._unread[self._position :] + data, 0
        if not self._passing:
            self._time.advance(self._pass_on())
        self._update_reading()

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.count -= 1
        self._stop_waiting()
        self._unread = b""
        self._inner.connection_lost(exc)
        self._state.clear()
        self._inner = asyncio.Protocol()  # These two were reference cycles.

    def _pass_on(self) -> Steps[None]:
        while self._unread and not (self._is_paused or self.is_closing()):
            part = self._unread[self._position : self._position + BYTES_PER_STEP]
            self._position += len(part)
            if self._position == len(self._unread):
                self._unread, self._position = b"", 0
            self._inner.data_received(part)
            if self._unread:
                yield

    async def _pass_on_in_turns(self) -> None:
        await self._time.complete(self._pass_on())
        self._passing = None
        self._update_reading()

    def _update_reading(self) -> None:
        if self.is_closing():
            return
        if self._unread and not (self._is_paused or self._passing):
            self._passing = asyncio.create_task(self._pass_on_in_turns())
        if self._unread or self._is_paused:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    # From uvicorn

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return self._transport.get_extra_info(name, default)

    def get_write_buffer_size(self) -> int:
        return self._transport.get_write_buffer_size()

    def close(self) -> None:
        self._transport.close()

    def abort(self) -> None:
        self._transport.abort()

    def set_protocol(self, protocol: asyncio.Protocol) -> None:
        self._inner = protocol

    def pause_reading(self) -> None:
        self._is_paused = True
        self._update_reading()

    def resume_reading(self) -> None:
        self._is_paused = False
        self._update_reading()

    # The deadline

    def on_request(self) -> None:
        self._requests += 1
        self._stop_waiting()

    def on_response(self) -> None:
        self._requests -= 1
        if not (self._requests or self.is_closing()):
            self._is_idle = True
            self._wait_for_request()

    def _wait_for_request(self) -> None:
        seconds = self._connections.gateway.settings.header_timeout
        error = RequestError(f"a connection sent no whole request in {seconds:g} s", "limit")
        self._deadline = asyncio.get_running_loop().call_later(seconds, self.give_up, error)
        self._connections.waiting[self] = None

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
            del self._connections.waiting[self]

    def give_up(self, error: RequestError) -> None:
        self._stop_waiting()
        if not self._is_idle:
            note_refusal(error, log_text=False)
        self._transport.close()
