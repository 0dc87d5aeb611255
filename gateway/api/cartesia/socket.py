"""Cartesia's websocket. Each message repeats all the settings, and only a context's first ones count."""

from cachetools import LRUCache
from pydantic import BaseModel, Field

from ....common.errors import RequestError
from ...session.connection import Connection
from ...session.contexts import FINISHED_KEPT, ContextId
from ...session.session import Intake, Session
from ..vendors.context_socket import ContextSocket
from ..vendors.wire import Fields, encode, parse
from .wire import Generation, Translation, last_message


class Input(BaseModel):
    transcript: str | None = None
    continues: bool = Field(default=False, alias="continue")
    flush: bool = False
    cancel: bool = False
    max_buffer_delay_ms: float | None = None


class CartesiaSocket(ContextSocket):
    """It sends no `done` after a cancel or an error, since the SDK would end another context with it."""

    def __init__(self, connection: Connection, query: dict[str, str]) -> None:
        super().__init__(connection)
        self._continued = LRUCache[ContextId, bool](FINISHED_KEPT)  # by each context's latest message

    def _obey(self, id: ContextId | None, fields: Fields) -> Intake:
        contexts, message = self._contexts, parse(fields, Input)
        if id is None:
            raise RequestError("bad message: it needs a context_id")
        session, text = contexts.open.get(id), message.transcript or ""
        was_continued, self._continued[id] = self._continued.get(id), message.continues
        if message.cancel:
            return contexts.cancel(id) if session else None
        if session is None:
            # An id may be used again. But this may be the rest of a text that failed, or a late end.
            if id in contexts.has_failed and (
                not text.strip() or (was_continued and contexts.has_failed[id])
            ):
                return None
        elif session.has_ended and not text.strip():
            return None
        if session is None or session.has_ended:
            session = self._open(id, parse(fields, Generation))
        # A client that wants no buffering sends whole sentences, and Pipecat puts no space between them.
        intake = session.add_text(f"{text} " if message.max_buffer_delay_ms == 0 else text)
        if message.flush:
            intake = session.flush()
        return intake if message.continues else session.end()

    def _open(self, id: ContextId, generation: Generation) -> Session:
        request = generation.speech(self._gateway).on_socket(self._gateway, generation.format())
        translation = Translation(id, generation)
        return self._start(id, request, lambda outputs: list(map(encode, translation.messages(outputs))))

    def _on_end(self, id: ContextId | None, error: RequestError | None) -> None:
        self._reply(last_message(id, error))
