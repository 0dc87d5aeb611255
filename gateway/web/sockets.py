"""Runs a websocket for any dialect: lets it in, passes its messages on, and closes it with the right code."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, suppress
from time import monotonic
from typing import Protocol

from fastapi import WebSocket, WebSocketDisconnect

from ...common.errors import RequestError
from ...common.event_loop import SECONDS_PER_TURN
from ..session.connection import Connection, Message, StoppedReading
from ..session.drain import ShuttingDown
from ..session.session import Intake
from ..settings import Settings
from .access import check_key
from .dialect import gateway_of, route_of
from .errors import refusal
from .transport import SocketLink, link_of

CLOSE_NORMAL, CLOSE_POLICY_VIOLATION, CLOSE_RESTART = 1000, 1008, 1012
CLOSE_OF_CODE = {"overloaded": 1013, "engine_failed": 1011}
MAX_CLOSE_REASON_BYTES = 123


class SocketTranslator(Protocol):
    """A dialect's side of one websocket. A `RequestError` from any method ends the socket."""

    is_resumable: bool = False  # Its client can reconnect elsewhere, and go on where it was.

    def on_accepted(self) -> None: ...

    def on_message(self, frame: Message) -> Intake:
        """If it gives a session text, it returns what `add_text` did. The next message waits for that."""

    def on_error(self, error: RequestError) -> None:
        """Tells the client why the socket is about to close."""


# It is given the fields of the query that are not empty. If it raises, the socket gets an HTTP status.
MakeTranslator = Callable[[Connection, dict[str, str]], SocketTranslator]


async def serve_socket(socket: WebSocket, make_translator: MakeTranslator) -> None:
    gateway, link = gateway_of(socket), link_of(socket.scope)
    with ExitStack() as stack:
        try:
            check_key(socket)
            stack.enter_context(gateway.counting_socket())
            connection = Connection(gateway, link, str(route_of(socket)))
            query = {name: value for name, value in socket.query_params.items() if value}
            translator = make_translator(connection, query)
        except RequestError as error:
            await socket.send_denial_response(refusal(socket, error))
            return
        with suppress(WebSocketDisconnect):
            await socket.accept()
            await _converse(socket, link, connection, translator)


def check_size(frame: Message, settings: Settings) -> None:
    size = len(frame.encode() if isinstance(frame, str) else frame)
    if size > (limit := settings.max_message_bytes):
        raise RequestError(f"a message has {size} bytes; the limit is {limit}", "limit")


async def _converse(
    socket: WebSocket, link: SocketLink, connection: Connection, translator: SocketTranslator
) -> None:
    work = _Listener(connection, translator).listen(link), connection.fail_when_idle()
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
        self._intake: Intake = None

    async def listen(self, link: SocketLink) -> None:
        connection = self._connection
        self._translator.on_accepted()
        busy = 0.0  # with this client's messages, since the others last had a turn
        while (frame := await link.next_message(self._take)) is not None:
            if self._intake:
                await asyncio.wait([self._intake])
                self._intake = None
            if connection.is_backed_up:
                await connection.wait_until_sent()
            self._take(frame)
            if (busy := busy + monotonic() - connection.heard_at) > SECONDS_PER_TURN:
                busy = 0.0
                await asyncio.sleep(0)
        raise WebSocketDisconnect

    def _take(self, frame: Message) -> bool:
        connection = self._connection
        if self._intake or connection.is_backed_up:
            return False
        connection.heard_at = monotonic()
        if not connection.is_stopped:
            try:
                self._intake = self._translator.on_message(frame)
            except RequestError as error:
                connection.stop(error)
        return True


def _close_code(error: RequestError | None) -> int:
    if isinstance(error, ShuttingDown):
        return CLOSE_RESTART
    return CLOSE_OF_CODE.get(error.code, CLOSE_POLICY_VIOLATION) if error else CLOSE_NORMAL


def _close_reason(error: RequestError | None) -> str:
    return str(error or "").encode(errors="replace")[:MAX_CLOSE_REASON_BYTES].decode(errors="ignore")
