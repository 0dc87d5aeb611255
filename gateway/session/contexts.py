"""The contexts of one websocket, by the ids that its client gave them."""

from collections import deque
from collections.abc import Callable
from typing import Any
from weakref import WeakMethod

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
        """The method `on_end` tells the client of each context that ends or fails, but not of a cancel."""
        self.open: dict[ContextId, Session] = {}  # the latest of each id
        self._turns: dict[ContextId, deque[tuple[Session, Translate]]] = {}  # Only the first is being sent.
        self.has_failed: dict[ContextId, bool] = {}  # for each that has lately finished
        self._connection = connection
        self._owners_method = WeakMethod(
            on_end
        )  # A cycle would keep each closed socket's memory for minutes.

    def _on_end(self, id: ContextId, error: RequestError | None) -> None:
        if tell := self._owners_method():
            tell(id, error)

    @property
    def is_full(self) -> bool:
        return self._connection.caller.streams >= self._connection.gateway.settings.max_contexts

    def check_may_open(self, id: ContextId) -> None:
        if id in self.open:
            raise RequestError("this context is open already")
        self._check_not_full()

    def _check_not_full(self) -> None:
        if self.is_full:
            most = self._connection.gateway.settings.max_contexts
            raise RequestError(f"a socket can have at most {most} open contexts: end or cancel one", "limit")

    def start(self, id: ContextId, request: StreamRequest, translate: Translate) -> Session:
        """If the id is still in use, this one's output follows the end of that one's."""
        self._check_not_full()
        self.open[id] = session = self._connection.open(request, context=id)
        self.has_failed.pop(id, None)
        self._turns.setdefault(id, deque()).append((session, translate))
        if len(self._turns[id]) == 1:
            self._send_first(id)
        return session

    def _send_first(self, id: ContextId) -> None:
        def on_end(error: RequestError | None) -> None:
            if error or len(self._turns[id]) == 1:
                return self.finish(id, error)
            self._turns[id].popleft()
            self._on_end(id, None)
            self._send_first(id)

        self._connection.start(*self._turns[id][0], on_end)

    def cancel(self, id: ContextId) -> None:
        self._close(id, "cancel")
        self._remember(id, False)

    def finish(self, id: ContextId, error: RequestError | None = None) -> None:
        """An error may be for a context that could not be opened."""
        if error:
            self._connection.note_refusal(error, self.open.get(id))
        self._close(id, error or "end")
        self._remember(id, error is not None)
        self._on_end(id, error)

    def _close(self, id: ContextId, cause: str | RequestError) -> None:
        self.open.pop(id, None)
        for session, _ in self._turns.pop(id, ()):
            self._connection.close(session, cause)

    def _remember(self, id: ContextId, has_failed: bool) -> None:
        self.has_failed.pop(id, None)
        self.has_failed[id] = has_failed
        if len(self.has_failed) > FINISHED_KEPT:
            del self.has_failed[next(iter(self.has_failed))]
