"""One client's sessions: it sends their output, and ends them if the client stalls or the server drains."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from contextlib import aclosing, suppress
from time import monotonic
from typing import Any, Protocol

from ...common.errors import RequestError
from ...common.event_loop import until_first
from ...common.turns import Steps
from ...common.worklist import Worklist
from ..models.meter import note_refusal
from ..streams.caller import Caller
from ..text.front_end import TextOptions
from ..text.pronunciations import Pronunciations
from .drain import ShuttingDown
from .gateway import Gateway
from .request import Output, StreamRequest
from .session import Intake, Session

logger = logging.getLogger(__name__)

USUAL_BYTES_PER_SECOND = 48_000  # 16 bits at 24 kHz
MAX_BLOCKED_WRITES = 256  # Past this, the client's own messages wait until it reads.
DRAIN_QUIET_SECONDS = 1.0  # A client that has just connected is about to open a stream.
DRAIN_POLL_SECONDS = 0.1

Message = str | bytes
Translate = Callable[[list[Output]], Sequence[Message]]


class StoppedReading(RequestError):
    def __init__(self) -> None:
        super().__init__("the client stopped reading", "limit")


class Link(Protocol):
    """The way to a client: a websocket, or the body of an HTTP response."""

    def write(self, messages: Sequence[Message]) -> bool:
        """It takes them all, in order. Returns whether more may follow without waiting for `unblocked`."""
        ...

    async def unblocked(self) -> None: ...


class Connection:
    def __init__(self, gateway: Gateway, link: Link, route: str) -> None:
        self.gateway, self.route = gateway, route
        self.caller = Caller(gateway.shared)
        self.send_timeout = gateway.settings.send_timeout
        self.heard_at = monotonic()  # when the client last sent a message
        # Replies are piling up, and more of the client's messages would add to them.
        self.is_backed_up = False
        self.is_stopped = False
        self._link, self._work = link, Worklist(self.caller.time)
        self._sessions: dict[Session, asyncio.Task[None] | None] = {}
        self._dictionaries: dict[Session, Pronunciations] = {}  # that the client has sent
        self._unblocking: asyncio.Task[None] | None = None
        self._blocked_writes = 0
        self._stopped, self._error = asyncio.Event(), None
        self._has_closed_one = asyncio.Event()

    # Sessions

    def take_in(self, steps: Steps[None]) -> Intake:
        """For long work that belongs to no session yet. An error in it ends the connection."""
        self._work.take(steps, lambda error: self.stop(error) if error else None)
        return self._work.task

    def open(self, request: StreamRequest, **origin: object) -> Session:
        session = Session(self.gateway, self.caller, request, route=self.route, **origin)
        if isinstance(request.input, TextOptions):
            self._charge_for(request.input.pronunciations, session)
        self._sessions[session] = None
        # A client that reads as it plays empties its buffers in steps, and longer ones in a lean format.
        leanness = USUAL_BYTES_PER_SECOND / request.format.bytes_per_second
        self.send_timeout = max(self.send_timeout, self.gateway.settings.send_timeout * leanness)
        return session

    def _charge_for(self, dictionary: Pronunciations | None, session: Session) -> None:
        """Once, however many sessions share it."""
        if dictionary is None or dictionary is self.gateway.settings.pronunciations:
            return
        try:
            self.caller.input.charge(0 if dictionary in self._dictionaries.values() else dictionary.bytes)
        except RequestError as error:
            session.close(error)
            raise
        self._dictionaries[session] = dictionary

    def start(
        self, session: Session, translate: Translate, on_end: Callable[[RequestError | None], None]
    ) -> None:
        """Delivers in the background. At the end it closes the session and calls `on_end`."""

        async def deliver_and_close() -> None:
            error = None
            try:
                await self.deliver(session, translate)
            except RequestError as failure:
                error = failure.with_traceback(None)  # which would refer to this frame
            except Exception:  # One stream's failure must not end the client's others.
                logger.exception("a stream failed")
                error = RequestError("the server could not make this context's audio", "engine_failed")
            self._sessions[session] = None
            self.close(session, error)
            on_end(error)

        self._sessions[session] = asyncio.create_task(deliver_and_close())

    def close(self, session: Session, cause: str | RequestError | None = None) -> None:
        """No more of its output is sent, and its `on_end` is not called."""
        if delivering := self._sessions.pop(session, None):
            delivering.cancel()
        session.close(cause)
        dictionary = self._dictionaries.pop(session, None)
        if dictionary and dictionary not in self._dictionaries.values():
            self.caller.input.add(-dictionary.bytes)
        self._has_closed_one.set()

    def note_refusal(self, error: RequestError, session: Session | None = None) -> None:
        note_refusal(error, self.gateway.settings.log_text, stream=session and session.id, route=self.route)

    async def deliver(self, session: Session, translate: Translate) -> None:
        """Returns once all its output has been sent. Raises the stream's error, if it fails."""
        async with aclosing(session.outputs()) as batches:
            async for outputs in batches:
                self.send(*translate(outputs))
                if self._unblocking:
                    await self.wait_until_sent()

    # Sending

    def send(self, *messages: Message) -> None:
        """Never waits, so messages leave in the order of the calls."""
        if messages and not self._link.write(messages):
            self._blocked_writes += 1
            self.is_backed_up = self._blocked_writes >= MAX_BLOCKED_WRITES
            self._unblocking = self._unblocking or asyncio.create_task(self._wait_for_client())

    async def wait_until_sent(self) -> None:
        while self._unblocking:
            await asyncio.wait([self._unblocking])

    async def _wait_for_client(self) -> None:
        try:
            async with asyncio.timeout(self.send_timeout):
                await self._link.unblocked()
        except TimeoutError:
            self.stop(StoppedReading())
            await asyncio.Event().wait()  # It stays blocked until `run` has ended.
        self._unblocking, self._blocked_writes, self.is_backed_up = None, 0, False

    # Its life

    async def run(
        self, *work: Coroutine[Any, Any, object], is_resumable: bool = False
    ) -> RequestError | None:
        """Until some of the work ends or `stop` is called. Returns the error that ended it, if any.

        A resumable connection's client can go on elsewhere, so a drain ends it at the first quiet moment.
        """
        drain = self._leave_when_quiet() if is_resumable else self.gateway.drain.fail_when_over()
        try:
            await until_first(*work, drain, self._stopped.wait())
        except RequestError as error:
            self.stop(error)
        finally:
            self._work.cancel()
            for session in list(self._sessions):
                self.close(session, self._error)
            if self._unblocking:
                self._unblocking.cancel()
        return self._error

    def stop(self, error: RequestError | None = None) -> None:
        if not self.is_stopped:
            self.is_stopped, self._error = True, error and error.with_traceback(None)
            self._stopped.set()

    async def fail_when_idle(self) -> None:
        """Raises once the client has been silent for too long, with nothing to wait for."""
        timeout = self.gateway.settings.idle_timeout
        while (left := timeout - self._silent_for) > 0 or not self._is_idle:  # noqa: ASYNC110
            await asyncio.sleep(left if left > 0 else timeout)
        raise RequestError(f"no message came for {timeout:g} s", "limit")

    @property
    def _silent_for(self) -> float:
        return monotonic() - self.heard_at

    @property
    def _is_idle(self) -> bool:
        return all(session.stream.is_idle for session in self._sessions)

    async def _leave_when_quiet(self) -> None:
        drain = self.gateway.drain
        await drain.started.wait()
        self._has_closed_one.clear()
        has_closed_one = False
        while not drain.over.is_set():
            if self._sessions:
                # A codec's stream may be idle in its slot, and cannot be resumed.
                in_slot = any(session.stream.stream.in_slot for session in self._sessions)
                if drain.half_over.is_set() and self._is_idle and not in_slot:
                    break
            elif has_closed_one or self._silent_for > DRAIN_QUIET_SECONDS:
                break
            with suppress(TimeoutError):
                async with asyncio.timeout(DRAIN_POLL_SECONDS):
                    await self._has_closed_one.wait()
                has_closed_one = True
                self._has_closed_one.clear()
        raise ShuttingDown
