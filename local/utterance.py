"""One stream of a gateway in another thread: deltas go in, and events come out."""

import asyncio
import threading
from collections.abc import AsyncIterator, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from contextvars import copy_context
from functools import partial

from ..common.errors import VoxtickError
from ..common.turns import TimeShare
from ..gateway.api.native.translation import stream_request
from ..gateway.api.native.wire import Open
from ..gateway.session.gateway import Gateway
from ..gateway.session.request import Chunk, Output
from ..gateway.session.session import Session
from ..gateway.streams.caller import Caller
from ..gateway.streams.events import Spoken
from .events import Audio, Word
from .gateway_thread import GatewayThread, result_of

SLICE_CHARACTERS = 1000
POLL_SECONDS = 0.05

Events = list[Audio | Word]


class Utterance:
    def __init__(self, thread: GatewayThread, gateway: Gateway, message: Open) -> None:
        self._thread, self._gateway, self._message = thread, gateway, message
        self._session: Session | None = None
        self._failure = Future[Events | None]()  # of the input

    def events(self, deltas: Iterable[str]) -> Generator[Audio | Word, None, None]:
        """The deltas are read in a thread, so that audio keeps coming while the next one is awaited."""
        try:
            session = self._thread.call(self._open)
            feed = partial(copy_context().run, self._feed, session, deltas)
            threading.Thread(target=feed, name="deltas", daemon=True).start()
            next_events = partial(_next_events, session, session.outputs())
            while (events := self._unless_input_fails(self._thread.submit(next_events))) is not None:
                yield from events
        finally:
            with suppress(VoxtickError):  # The gateway has stopped.
                self._thread.submit(self._close)

    def _unless_input_fails(self, fetch: Future[Events | None]) -> Events | None:
        try:
            wait([fetch, self._failure], return_when=FIRST_COMPLETED)
            return result_of(self._failure if self._failure.done() else fetch)
        finally:
            fetch.cancel()

    async def _open(self) -> Session:
        gateway = self._gateway
        request = await TimeShare(gateway.shared.turns).complete(stream_request(gateway, self._message))
        self._session = Session(gateway, Caller(gateway.shared), request)
        return self._session

    async def _close(self) -> None:
        if self._session:
            self._session.close("cancel")

    def _feed(self, session: Session, deltas: Iterable[str]) -> None:
        try:
            for delta in deltas:
                if not isinstance(delta, str):
                    raise TypeError(f"each delta must be a string, and not {type(delta).__name__}")
                for start in range(0, len(delta), SLICE_CHARACTERS):
                    if not self._thread.call(
                        partial(_give, session, delta[start : start + SLICE_CHARACTERS])
                    ):
                        return
            self._thread.call(partial(_give, session, None))
        except BaseException as error:
            self._failure.set_exception(error)


async def _give(session: Session, text: str | None) -> bool:
    """Waits while much is unspoken, so no text is too long. `None` is the end. Returns whether to go on."""
    while session.is_half_full and not session.stream.is_closed:  # noqa: ASYNC110
        await asyncio.sleep(POLL_SECONDS)
    if not session.stream.is_closed and (intake := session.end() if text is None else session.add_text(text)):
        await asyncio.wait([intake])
    return not session.stream.is_closed


async def _next_events(session: Session, outputs: AsyncIterator[list[Output]]) -> Events | None:
    start_s = session.seconds
    if (batch := await anext(outputs, None)) is None:
        return None
    events: Events = []
    done, size = 0, sum(len(each.data) for each in batch if isinstance(each, Chunk))
    for each in batch:
        if isinstance(each, Chunk):
            done += len(each.data)
            events.append(Audio(each.data, each.flags, start_s + (session.seconds - start_s) * done / size))
        elif isinstance(each, Spoken):
            events.append(Word(each.text, each.spoken, each.start_s, each.stop_s))
    return events
