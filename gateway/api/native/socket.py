"""The native websocket: many contexts on one connection."""

from importlib.metadata import version

from fastapi import APIRouter, WebSocket

from ....common.errors import RequestError
from ....common.turns import Steps
from ...session.connection import Connection, Message
from ...session.contexts import ContextId, Contexts
from ...session.request import Output
from ...session.session import Intake
from ...web.sockets import SocketTranslator, serve_socket
from .translation import Fields, error_fields, fields_of, stream_request
from .wire import (
    WIRES,
    Cancel,
    ClientMessage,
    Codes,
    End,
    Flush,
    Open,
    Text,
    Tokens,
    decode,
    parse,
)

router = APIRouter()

VERSION = version("voxtick")


@router.websocket("/v1/stream")
async def stream(socket: WebSocket) -> None:
    await serve_socket(socket, _NativeSocket)


class _NativeSocket(SocketTranslator):
    """An error in a message ends its context and no other. A drain ends the socket, and fails no context."""

    is_resumable = True

    def __init__(self, connection: Connection, query: dict[str, str]) -> None:
        self._connection, self._gateway = connection, connection.gateway
        default = self._gateway.models.find(None)
        self._gateway.models.check_any_has_room()
        self._defaults = {"model": default.name, "voice": default.voices.library.default}
        if (wire := query.get("wire", "msgpack")) not in WIRES:
            raise RequestError("bad query: wire must be json or msgpack")
        self._encode = WIRES[wire]
        self._contexts = Contexts(connection, self._on_end)

    def on_accepted(self) -> None:
        self._reply({"type": "ready", "version": VERSION, **self._defaults})

    def on_error(self, error: RequestError) -> None:
        self._reply(error_fields(error))

    def on_message(self, frame: Message) -> Intake:
        id = None
        try:
            id, fields = decode(frame, self._gateway.settings.max_message_bytes)
            if isinstance(fields, RequestError):
                return self._contexts.finish(id, fields)
            # Nearly all messages are plain text, which is quicker to check by hand than to parse.
            is_text = fields.get("type") == "text" and type(fields.get("text")) is str
            if is_text and (session := self._contexts.open.get(id)):
                return session.add_text(fields["text"])
            return self._obey(id, parse(fields))
        except RequestError as error:
            if id is None:
                self._connection.note_refusal(error)
                self._reply(error_fields(error))
            else:
                self._contexts.finish(id, error)
            return None

    def _obey(self, id: ContextId, message: ClientMessage) -> Intake:
        if isinstance(message, Open):
            return self._connection.take_in(self._open(id, message))
        if session := self._contexts.open.get(id):
            match message:
                case Text():
                    return session.add_text(message.text)
                case Tokens():
                    return session.add_tokens(message.tokens, message.text)
                case Codes():
                    return session.add_codes(message.codes)
                case Flush():
                    return session.flush()
                case End():
                    return session.end()
                case Cancel():
                    self._contexts.cancel(id)
                    heard = session.heard(message.played_s)
                    self._reply({"type": "done", "reason": "cancel", "heard": heard, "context": id})
        elif id not in self._contexts.has_failed:
            raise RequestError("this context is not open: send open first")
        elif not self._contexts.has_failed[id] and isinstance(message, Text | Tokens | Codes):
            # Anything else may have crossed the context's last message on the wire, and is no mistake.
            what = "codes" if isinstance(message, Codes) else "text"
            self._reply(error_fields(RequestError(f"{what} came after context {id!r} was done")))
        return None

    def _open(self, id: ContextId, message: Open) -> Steps[None]:
        encode = self._encode  # The contexts keep `translate`, so `self` in it would make a cycle.

        def translate(outputs: list[Output]) -> list[Message]:
            return [encode(fields_of(output, id)) for output in outputs]

        try:
            self._contexts.check_may_open(id)
            self._contexts.start(id, (yield from stream_request(self._gateway, message)), translate)
        except RequestError as error:
            self._contexts.finish(id, error)

    def _on_end(self, id: ContextId, error: RequestError | None) -> None:
        self._reply((error_fields(error) if error else {"type": "done", "reason": "end"}) | {"context": id})

    def _reply(self, fields: Fields) -> None:
        self._connection.send(self._encode(fields))
