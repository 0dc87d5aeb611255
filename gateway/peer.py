"""What both websockets do with a connection: admit it, and wait on it only for so long."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from time import monotonic

from fastapi import WebSocket, WebSocketDisconnect
from starlette.types import Message

from ..voices.errors import RequestError
from .access import check_key
from .channel import SECONDS_PER_TURN
from .deadline import Deadline
from .drain import SHUTTING_DOWN
from .meter import note_refusal
from .routing import gateway_of, refusal, route_of
from .settings import Settings
from .transport import EXTENSION

CLOSE_NORMAL, CLOSE_POLICY_VIOLATION, CLOSE_RESTART = 1000, 1008, 1012
CLOSE_OF_CODE = {"overloaded": 1013, "engine_failed": 1011}
MAX_CLOSE_REASON_BYTES = 123
USUAL_BYTES_PER_SECOND = 48_000  # 16 bits at 24 kHz
STOPPED_READING = "the client stopped reading"


def send_timeout_for(settings: Settings, bytes_per_second: float) -> float:
    """A client that reads as it plays empties its buffers in steps, longer ones in a lean format."""
    return settings.send_timeout * max(1, USUAL_BYTES_PER_SECOND / bytes_per_second)


async def accept(socket: WebSocket, prepare: Callable[["Peer"], Callable[[], Awaitable[None]]]) -> None:
    """`prepare` may refuse the connection with an HTTP status. Otherwise it returns what serves it."""
    with ExitStack() as stack:
        try:
            check_key(socket)
            stack.enter_context(gateway_of(socket).connection())
            serve = prepare(peer := Peer(socket))
        except RequestError as error:
            await socket.send_denial_response(refusal(socket, error))
            return
        with suppress(WebSocketDisconnect):
            await socket.accept()
            try:
                await peer.unless_stuck(serve)
            except TimeoutError:
                peer.note(RequestError(STOPPED_READING, "limit"))


class Peer:
    def __init__(self, socket: WebSocket) -> None:
        self.gateway = gateway_of(socket)
        self.route = str(route_of(socket))
        self.query = {name: value for name, value in socket.query_params.items() if value}
        self._socket = socket
        self._try_send = socket.scope["extensions"][EXTENSION]["call"]
        self._settings = self.gateway.settings
        self._send_timeout = self._settings.send_timeout
        self._patience = asyncio.timeout(None)
        self._stuck = Deadline(self._give_up)
        self._sends = 0  # under way
        self._received_at = monotonic()
        self._busy = 0.0  # with its messages, since it last made way

    async def unless_stuck(self, serve: Callable[[], Awaitable[None]]) -> None:
        """Raises `TimeoutError` if a send blocks for too long."""
        try:
            async with self._patience:
                await serve()
        finally:
            self._stuck.cancel()

    def _give_up(self) -> None:
        if not self._patience.expired():
            self._patience.reschedule(0)

    def allow_for(self, bytes_per_second: float) -> None:
        self._send_timeout = max(self._send_timeout, send_timeout_for(self._settings, bytes_per_second))

    def note(self, error: RequestError, stream: str | None = None) -> None:
        note_refusal(error, self._settings.log_text, stream=stream, route=self.route)

    @property
    def silent_for(self) -> float:
        return monotonic() - self._received_at

    async def receive(self) -> str | bytes:
        self._busy += monotonic() - self._received_at
        if self._busy > SECONDS_PER_TURN:  # A burst of messages must not hold up other streams.
            self._busy = 0.0
            await asyncio.sleep(0)
        frame = await self._socket.receive()
        self._received_at = monotonic()
        if frame["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        return frame["text"] if frame.get("text") is not None else frame["bytes"]

    async def watch_idleness(self, is_idle: Callable[[], bool]) -> None:
        """Raises once the client has been silent for too long, with nothing to wait for."""
        timeout = self._settings.idle_timeout
        while (left := timeout - self.silent_for) > 0 or not is_idle():  # noqa: ASYNC110
            await asyncio.sleep(left if left > 0 else timeout)
        raise RequestError(f"no message came for {timeout:g} s", "limit")

    def check_size(self, frame: str | bytes) -> None:
        size = len(frame.encode() if isinstance(frame, str) else frame)
        if size > (limit := self._settings.max_message_bytes):
            raise RequestError(f"a message has {size} bytes; the limit is {limit}", "limit")

    async def send(self, data: str | bytes) -> None:
        if data and not self._try_send(data):
            await self._transmit(
                {"type": "websocket.send", "text" if isinstance(data, str) else "bytes": data}
            )

    async def close(self, error: RequestError | None = None) -> None:
        code = CLOSE_OF_CODE.get(error.code, CLOSE_POLICY_VIOLATION) if error else CLOSE_NORMAL
        code = CLOSE_RESTART if str(error) == SHUTTING_DOWN else code
        reason = str(error or "").encode(errors="replace")[:MAX_CLOSE_REASON_BYTES].decode(errors="ignore")
        await self._transmit({"type": "websocket.close", "code": code, "reason": reason})

    async def _transmit(self, message: Message) -> None:
        if not self._sends:
            self._stuck.set(self._send_timeout)
        self._sends += 1
        try:
            await self._socket.send(message)
            if self._sends > 1:
                self._stuck.set(self._send_timeout)  # for those that are still waiting
        except RuntimeError as error:  # The server has closed the socket itself, as for an oversized frame.
            raise WebSocketDisconnect from error
        finally:
            self._sends -= 1
            if not self._sends:
                self._stuck.clear()
