"""A websocket whose messages name a `context_id`, and open that context by using it."""

from ....common.errors import RequestError
from ...session.connection import Connection, Message, Translate
from ...session.contexts import MAX_ID_CHARACTERS, ContextId, Contexts, is_context_id
from ...session.request import StreamRequest
from ...session.session import Intake, Session
from ...web.decoding import field_of
from ...web.sockets import SocketTranslator
from .wire import Fields, as_text, decode, encode


class ContextSocket(SocketTranslator):
    """An error in a message ends its context and no other."""

    is_resumable = True
    default_id: ContextId | None = None  # for a message that names none

    def __init__(self, connection: Connection) -> None:
        self._connection, self._gateway = connection, connection.gateway
        self._gateway.models.find(None)
        self._gateway.models.check_any_has_room()
        self._contexts = Contexts(connection, self._on_end)

    def _obey(self, id: ContextId | None, fields: Fields) -> Intake:
        raise NotImplementedError

    def _on_end(self, id: ContextId | None, error: RequestError | None) -> None:
        """Tells the client. An error that belongs to no context has no id."""
        raise NotImplementedError

    def on_message(self, frame: Message) -> Intake:
        try:
            fields = decode(frame, self._gateway.settings.max_message_bytes)
        except RequestError as error:
            # Its context must not go on as if it had lost nothing.
            return self._fail(field_of(as_text(frame), "context_id"), error)
        if (id := fields.get("context_id")) is None:
            id = self.default_id
        try:
            if not (id is None or is_context_id(id)):
                raise RequestError(f"bad message: context_id must be at most {MAX_ID_CHARACTERS} characters")
            return self._obey(id, fields)
        except RequestError as error:
            return self._fail(id, error)

    def _fail(self, id: ContextId | None, error: RequestError) -> None:
        if id is not None and is_context_id(id):
            self._contexts.finish(id, error)
        else:
            self._connection.note_refusal(error)
            self._on_end(None, error)

    def on_error(self, error: RequestError) -> None:
        for id in list(self._contexts.open):
            self._contexts.finish(id, error)

    def _start(self, id: ContextId, request: StreamRequest, translate: Translate) -> Session:
        """These services end a context that falls silent, so some clients never close theirs."""
        contexts = self._contexts
        if contexts.is_full:
            idle = (each for each, session in contexts.open.items() if session.stream.is_idle)
            if (oldest := next(idle, None)) is not None:
                contexts.finish(oldest)
        return contexts.start(id, request, translate)

    def _reply(self, fields: Fields) -> None:
        self._connection.send(encode(fields))
