"""Runs a websocket for any dialect: lets it in, passes its messages on, and closes it with the right code."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from time import monotonic
from typing import Protocol

from fastapi import WebSocket, WebSocketDisconnect

from ...common.errors import RequestError
from ..session.connection import Connection, Message, StoppedReading
from ..session.drain import ShuttingDown
from ..session.session import Intake
from .access import check_key, owes_key
from .decoding import SMALL_MESSAGE_BYTES
from .dialect import gateway_of, route_of
from .errors import refusal
from .late_key import KeysInMessage, LateKey
from .transport import SocketLink, link_of

CLOSE_NORMAL, CLOSE_POLICY_VIOLATION, CLOSE_RESTART = 1000, 1008, 1012
CLOSE_OF_CODE = {"overloaded": 1013, "engine_failed": 1011}
MAX_CLOSE_REASON_BYTES = 123


class SocketTranslator(Protocol):
    """A dialect's side of one websocket. A `RequestError` from any method ends the socket."""

    is_resumable: bool = False  # Its client can reconnect elsewhere, and go on where it was.

    def on_accepted(self) -> None: ...

    def on_message(self, frame: Message) -> Intake:
        """If it gives a session input, it returns what that call did. The next message waits for that."""

    def on_error(self, error: RequestError) -> None:
        """Tells the client why the socket is about to close."""


# It is given the fields of the query that are not empty. If it raises, the socket gets an HTTP status.
MakeTranslator = Callable[[Connection, dict[str, str]], SocketTranslator]


async def serve_socket(
    socket: WebSocket,
    make_translator: MakeTranslator,
    subprotocol: str | None = None,
    keys_in_message: KeysInMessage | None = None,
) -> None:
    """With `keys_in_message`, a client that has offered no key may send one in its first message."""
    gateway, link, late_key = gateway_of(socket), link_of(socket.scope), None
    with ExitStack() as stack:
        try:
            if keys_in_message and owes_key(socket):
                late_key = stack.enter_context(closing(LateKey(socket, keys_in_message)))
            else:
                check_key(socket)
            stack.enter_context(gateway.counting_socket())
            connection = Connection(gateway, link, str(route_of(socket)))
            query = {name: value for name, value in socket.query_params.items() if value}
            translator = make_translator(connection, query)
        except RequestError as error:
            await socket.send_denial_response(refusal(socket, error))
            return
        with suppress(WebSocketDisconnect):
            await socket.accept(subprotocol)
            await _converse(socket, link, connection, translator, late_key)


async def _converse(
    socket: WebSocket,
    link: SocketLink,
    connection: Connection,
    translator: SocketTranslator,
    late_key: LateKey | None,
) -> None:
    work = _Listener(connection, translator).listen(link, late_key), connection.fail_when_idle()
    error = await connection.run(*work, is_resumable=translator.is_resumable)
    if isinstance(error, StoppedReading):
        connection.note_refusal(error)
        return  # It would not read a close frame either.
    if error:
        translator.on_error(error)
    try:
        async with asyncio.timeout(connection.send_timeout):
            await socket.close(_close_code(error), _close_reason(error))
    except TimeoutError:
        connection.note_refusal(StoppedReading())
    except RuntimeError:
        pass  # The web server has closed the socket itself, as it does for an oversized frame.


class _Listener:
    """Passes a client's messages to its translator, in order, and no faster than they can be dealt with."""

    def __init__(self, connection: Connection, translator: SocketTranslator) -> None:
        self._connection, self._translator = connection, translator
        self._time = connection.caller.time
        self._intake: Intake = None

    async def listen(self, link: SocketLink, late_key: LateKey | None) -> None:
        connection = self._connection
        self._translator.on_accepted()
        if late_key:
            self._take(await late_key.first_message())
        while (frame := await link.next_message(self._take_if_quick)) is not None:
            if self._intake:
                await asyncio.wait([self._intake])
                self._intake = None
            if connection.is_backed_up:
                await connection.wait_until_sent()
            if len(frame) > SMALL_MESSAGE_BYTES or not self._time.has_time(monotonic()):
                await self._time.wait_for_turn()
            self._take(frame)
            del frame  # It may be large, and the next may be long in coming.
        raise WebSocketDisconnect

    def _take_if_quick(self, frame: Message) -> bool:
        if self._intake or self._connection.is_backed_up or not self._time.has_time(monotonic()):
            return False
        self._take(frame)
        return True

    def _take(self, frame: Message) -> None:
        connection = self._connection
        connection.heard_at = now = monotonic()
        if not connection.is_stopped:
            try:
                self._intake = self._translator.on_message(frame)
            except RequestError as error:
                connection.stop(error)
            self._time.spend(now)


def _close_code(error: RequestError | None) -> int:
    if isinstance(error, ShuttingDown):
        return CLOSE_RESTART
    return CLOSE_OF_CODE.get(error.code, CLOSE_POLICY_VIOLATION) if error else CLOSE_NORMAL


def _close_reason(error: RequestError | None) -> str:
    return str(error or "").encode(errors="replace")[:MAX_CLOSE_REASON_BYTES].decode(errors="ignore")
