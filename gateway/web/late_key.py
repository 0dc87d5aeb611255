"""For a websocket whose client sends its key in the first message. Until then it may cost little."""

import asyncio
from collections.abc import Callable, Iterable

from fastapi import WebSocket, WebSocketDisconnect

from ...common.errors import RequestError
from ..session.connection import Message
from .access import check_key
from .dialect import gateway_of
from .transport import link_of

MAX_WAITING = 256  # sockets

KeysInMessage = Callable[[Message], Iterable[bytes]]


class LateKey:
    def __init__(self, socket: WebSocket, keys_in_message: KeysInMessage) -> None:
        """`close` must follow."""
        self._socket, self._keys_in_message = socket, keys_in_message
        self._gateway, self._link = gateway_of(socket), link_of(socket.scope)
        # Strangers must not be able to use up the sockets of those who have keys.
        if self._gateway.sockets_without_keys >= min(MAX_WAITING, (self._gateway.most_sockets + 1) // 2):
            raise RequestError("too many sockets have yet to send a key: send it as a header", "overloaded")
        self._gateway.sockets_without_keys += 1
        self._link.owes_key = True

    async def first_message(self) -> Message:
        """Raises unless it comes in time, and has a valid key."""
        seconds = self._gateway.settings.header_timeout
        try:
            async with asyncio.timeout(seconds):
                frame = await self._link.next_message(lambda _: False)
        except TimeoutError:
            raise RequestError(f"no key came in {seconds:g} s", "unauthorized") from None
        if frame is None:
            raise WebSocketDisconnect
        check_key(self._socket, *self._keys_in_message(frame))
        self.close()
        return frame

    def close(self) -> None:
        self._gateway.sockets_without_keys -= self._link.owes_key
        self._link.owes_key = False
