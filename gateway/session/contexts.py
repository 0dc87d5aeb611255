"""The contexts of one websocket, by the ids that its client gave them."""

from collections.abc import Callable
from typing import Any

from ...common.errors import RequestError
from .connection import Connection, Translate
from .request import StreamRequest
from .session import Session

MAX_ID_CHARACTERS = 256
FINISHED_KEPT = 1024
ContextId = str | int


def is_context_id(value: Any) -> bool:
    if type(value) is int:
        return abs(value) < 2**63
    return type(value) is str and len(value) <= MAX_ID_CHARACTERS


class Contexts:
    """A client's messages can cross a context's end on the wire, so it remembers how the latest ended."""

    def __init__(
        self, connection: Connection, on_end: Callable[[ContextId, RequestError | None], None]
    ) -> None:
        """`on_end` tells the client of each context that ends or fails, but not of one that is cancelled."""
        self.open: dict[ContextId, Session] = {}
        self.has_failed: dict[ContextId, bool] = {}  # for each that has lately finished
        self._connection, self._on_end = connection, on_end

    @property
    def is_full(self) -> bool:
        return len(self.open) >= self._connection.gateway.settings.max_contexts

    def check_may_open(self, id: ContextId) -> None:
        if id in self.open:
            raise RequestError("this context is open already")
        if self.is_full:
            raise RequestError(
                f"a socket can have at most {len(self.open)} open contexts: end or cancel one", "limit"
            )

    def start(self, id: ContextId, request: StreamRequest, translate: Translate) -> Session:
        self.open[id] = session = self._connection.open(request, context=id)
        self.has_failed.pop(id, None)
        self._connection.start(session, translate, lambda error: self.finish(id, error))
        return session

    def cancel(self, id: ContextId) -> None:
        self._connection.close(self.open.pop(id), "cancel")
        self._remember(id, False)

    def finish(self, id: ContextId, error: RequestError | None = None) -> None:
        """An error may be for a context that could not be opened."""
        session = self.open.pop(id, None)
        if error:
            self._connection.note_refusal(error, session)
        if session:
            self._connection.close(session, error or "end")
        self._remember(id, error is not None)
        self._on_end(id, error)

    def _remember(self, id: ContextId, has_failed: bool) -> None:
        self.has_failed.pop(id, None)
        self.has_failed[id] = has_failed
        if len(self.has_failed) > FINISHED_KEPT:
            del self.has_failed[next(iter(self.has_failed))]
