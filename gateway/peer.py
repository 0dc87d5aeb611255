"""What both websockets do with a connection: admit it, and wait on it only for so long."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress

from fastapi import WebSocket, WebSocketDisconnect
from starlette.types import Message

from ..voices.errors import RequestError
from .routing import check_key, counted, dispatcher_of, refusal

logger = logging.getLogger(__name__)

CLOSE_NORMAL, CLOSE_POLICY_VIOLATION = 1000, 1008
CLOSE_OF_CODE = {"overloaded": 1013, "engine_failed": 1011}
MAX_CLOSE_REASON_BYTES = 123
USUAL_BYTES_PER_SECOND = 48_000  # 16 bits at 24 kHz


async def accept(socket: WebSocket, prepare: Callable[["Peer"], Callable[[], Awaitable[None]]]) -> None:
    """`prepare` may refuse the connection with an HTTP status. Otherwise it returns what serves it."""
    with ExitStack() as stack:
        try:
            check_key(socket)
            stack.enter_context(counted(socket))
            serve = prepare(Peer(socket))
        except RequestError as error:
            await socket.send_denial_response(refusal(error))
            return
        with suppress(WebSocketDisconnect):
            await socket.accept()
            try:
                await serve()
            except TimeoutError:
                logger.warning("dropped a client that stopped reading")


class Peer:
    def __init__(self, socket: WebSocket) -> None:
        self.dispatcher = dispatcher_of(socket)
        self.query = {name: value for name, value in socket.query_params.items() if value}
        self._socket = socket
        self._settings = self.dispatcher.settings
        self._send_timeout = self._settings.send_timeout

    def allow_for(self, bytes_per_second: float) -> None:
        """A client that reads as it plays empties its buffers in steps, longer ones in a lean format."""
        timeout = self._settings.send_timeout * USUAL_BYTES_PER_SECOND / bytes_per_second
        self._send_timeout = max(self._send_timeout, timeout)

    async def receive(self, is_idle: Callable[[], bool]) -> str | bytes:
        await asyncio.sleep(0)  # A burst of messages must not hold up other streams.
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._settings.idle_timeout):
                    frame = await self._socket.receive()
                if frame["type"] == "websocket.disconnect":
                    raise WebSocketDisconnect
                return frame["text"] if frame.get("text") is not None else frame["bytes"]
            if is_idle():
                raise RequestError(f"no message came for {self._settings.idle_timeout:g} s", "limit")

    def check_size(self, frame: str | bytes) -> None:
        size = len(frame.encode() if isinstance(frame, str) else frame)
        if size > (limit := self._settings.max_message_bytes):
            raise RequestError(f"a message has {size} bytes; the limit is {limit}", "limit")

    async def send(self, data: str | bytes) -> None:
        if data:
            await self._transmit(
                {"type": "websocket.send", "text" if isinstance(data, str) else "bytes": data}
            )

    async def close(self, error: RequestError | None = None) -> None:
        code = CLOSE_OF_CODE.get(error.code, CLOSE_POLICY_VIOLATION) if error else CLOSE_NORMAL
        reason = str(error or "").encode(errors="replace")[:MAX_CLOSE_REASON_BYTES].decode(errors="ignore")
        await self._transmit({"type": "websocket.close", "code": code, "reason": reason})

    async def _transmit(self, message: Message) -> None:
        try:
            async with asyncio.timeout(self._send_timeout):
                await self._socket.send(message)
        except RuntimeError as error:  # The server has closed the socket itself, as for an oversized frame.
            raise WebSocketDisconnect from error
