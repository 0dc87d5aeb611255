"""The native websocket: many contexts on one connection."""

from importlib.metadata import version

from fastapi import APIRouter, WebSocket

from ....common.errors import RequestError
from ....common.turns import Steps
from ...session.connection import Connection, Message
from ...session.request import Output, StreamRequest
from ...session.session import Intake, Session
from ...web.sockets import SocketTranslator, serve_socket
from .translation import Fields, error_fields, fields_of, stream_request
from .wire import (
    WIRES,
    Cancel,
    ClientMessage,
    Codes,
    ContextId,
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
FINISHED_CONTEXTS_KEPT = 1024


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
        self._contexts: dict[ContextId, Session] = {}
        self._has_failed: dict[ContextId, bool] = {}  # for each context that has lately finished

    def on_accepted(self) -> None:
        self._reply({"type": "ready", "version": VERSION, **self._defaults})

    def on_error(self, error: RequestError) -> None:
        self._reply(error_fields(error))

    def on_message(self, frame: Message) -> Intake:
        id = None
        try:
            id, fields = decode(frame, self._gateway.settings.max_message_bytes)
            if isinstance(fields, RequestError):
                return self._fail(id, fields)
            # Nearly all messages are plain text, which is quicker to check by hand than to parse.
            is_text = fields.get("type") == "text" and type(fields.get("text")) is str
            if is_text and (session := self._contexts.get(id)):
                return session.add_text(fields["text"])
            return self._obey(id, parse(fields))
        except RequestError as error:
            if id is None:
                self._connection.note_refusal(error)
                self._reply(error_fields(error))
            else:
                self._fail(id, error)
            return None

    def _obey(self, id: ContextId, message: ClientMessage) -> Intake:
        if isinstance(message, Open):
            return self._connection.take_in(self._open(id, message))
        if session := self._contexts.get(id):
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
                    self._connection.close(session, "cancel")
                    self._finish(
                        id, {"type": "done", "reason": "cancel", "heard": session.heard(message.played_s)}
                    )
        elif id not in self._has_failed:
            raise RequestError("this context is not open: send open first")
        elif not self._has_failed[id] and isinstance(message, Text | Tokens | Codes):
            # Anything else may have crossed the context's last message on the wire, and is no mistake.
            what = "codes" if isinstance(message, Codes) else "text"
            self._reply(error_fields(RequestError(f"{what} came after context {id!r} was done")))
        return None

    def _open(self, id: ContextId, message: Open) -> Steps[None]:
        try:
            if id in self._contexts:
                raise RequestError("this context is open already")
            if len(self._contexts) >= (limit := self._gateway.settings.max_contexts):
                raise RequestError(
                    f"a socket can have at most {limit} open contexts: end or cancel one", "limit"
                )
            self._start(id, (yield from stream_request(self._gateway, message)))
        except RequestError as error:
            self._fail(id, error)

    def _start(self, id: ContextId, request: StreamRequest) -> None:
        def translate(outputs: list[Output]) -> list[Message]:
            return [self._encode(fields_of(output, id)) for output in outputs]

        def on_end(error: RequestError | None) -> None:
            if error:
                self._fail(id, error)
            else:
                self._finish(id, {"type": "done", "reason": "end"})

        self._contexts[id] = self._connection.open(request, context=id)
        self._connection.start(self._contexts[id], translate, on_end)

    def _fail(self, id: ContextId, error: RequestError) -> None:
        self._connection.note_refusal(error, session := self._contexts.get(id))
        if session:
            self._connection.close(session, error)
        self._finish(id, error_fields(error))

    def _finish(self, id: ContextId, last: Fields) -> None:
        self._contexts.pop(id, None)
        self._reply(last | {"context": id})
        self._has_failed.pop(id, None)
        self._has_failed[id] = last["type"] == "error"
        if len(self._has_failed) > FINISHED_CONTEXTS_KEPT:
            del self._has_failed[next(iter(self._has_failed))]

    def _reply(self, fields: Fields) -> None:
        self._connection.send(self._encode(fields))
