"""The asynchronous client: many contexts on one connection, which is made again when it is lost."""

import asyncio
import itertools
import logging
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Self, Unpack

import msgpack
from websockets import ConnectionClosed
from websockets.asyncio.client import ClientConnection

from .context import AsyncContext
from .dial import FIRST_DELAY_SECONDS, dial, keep_trying, receive, socket_url
from .ledger import Message
from .types import DEFAULT_URL, Event, Options, VoxtickError

logger = logging.getLogger("voxtick_client")

MAX_REPLAYS = 3  # in a row, without a word being spoken


class AsyncClient:
    """It connects when first needed, and keeps trying for `connect_timeout` seconds."""

    _retries = True  # Without it, a refused connection is tried again only for speech that has begun.

    def __init__(
        self, url: str = DEFAULT_URL, *, api_key: str | None = None, connect_timeout: float = 10.0
    ) -> None:
        self._url, self._api_key, self._connect_timeout = socket_url(url), api_key, connect_timeout
        self._closes = 0
        self._ids = itertools.count()
        self._contexts: dict[int, AsyncContext] = {}
        self._connecting = asyncio.Lock()
        self._outbox: asyncio.Queue[bytes] | None = None  # while connected
        self._tasks: set[asyncio.Task[None]] = set()

    async def connect(self) -> None:
        """Optional. Connecting early keeps the handshake out of the first turn."""
        await self._connect(lambda: self._retries)

    async def open(self, **options: Unpack[Options]) -> AsyncContext:
        """A bad option, such as an unknown voice, is raised by the context's iterator."""
        while self._outbox is None:
            await self.connect()
        id = next(self._ids)
        self._post(id, {"type": "open", **options})
        self._contexts[id] = AsyncContext(options, partial(self._post, id), partial(self._contexts.pop, id))
        return self._contexts[id]

    async def speak(
        self, text: str | Iterable[str] | AsyncIterable[str], **options: Unpack[Options]
    ) -> AsyncGenerator[Event, None]:
        """Speaks a text, or a stream of its parts. Closing the generator interrupts it."""
        async with await self.open(**options) as context:
            feeding = asyncio.create_task(_feed(context, text))
            try:
                async for event in context:
                    yield event
                await feeding
            finally:
                feeding.cancel()
                await asyncio.gather(feeding, return_exceptions=True)

    async def close(self) -> None:
        self._closes += 1
        self._fail_all(closed_error())
        for task in (tasks := list(self._tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _connect(self, should_retry: Callable[[], bool]) -> None:
        """Callers take turns at single attempts, so none waits out another's patience before its own."""
        attempt = partial(self._attempt, self._closes)
        await keep_trying(attempt, self._url, self._connect_timeout, should_retry)

    async def _attempt(self, closes: int) -> None:
        async with self._connecting:
            if self._outbox is not None:
                return
            socket = await dial(self._url, self._api_key)
            if closes != self._closes:
                await socket.close()
                raise closed_error()
            self._outbox = asyncio.Queue()
            for id, context in self._contexts.items():
                for message in context._ledger.replay():
                    self._post(id, message)
            self._tasks.add(task := asyncio.create_task(self._serve(socket, self._outbox)))
            task.add_done_callback(self._tasks.discard)
            await asyncio.sleep(0)  # A task that is cancelled before it starts would not close the socket.

    def _post(self, id: int, message: Message) -> None:
        """While there is no connection, the context's ledger keeps the message."""
        if self._outbox is not None:
            self._outbox.put_nowait(msgpack.Packer().pack(message | {"context": id}))

    async def _serve(self, socket: ClientConnection, outbox: asyncio.Queue[bytes]) -> None:
        writing = asyncio.create_task(_write(socket, outbox))
        try:
            with suppress(ConnectionClosed):
                while True:
                    await self._route(msgpack.unpackb(await receive(socket)))
        except (ValueError, KeyError, AttributeError):
            self._fail_all(
                VoxtickError("the server sent a message that is not voxtick's", "connection_failed")
            )
        finally:
            self._outbox = None
            writing.cancel()
            self._drop_hopeless(socket.close_reason)
            await socket.close()
        if self._contexts:
            await self._reconnect()

    async def _route(self, message: Message) -> None:
        if context := self._contexts.get(message.get("context", -1)):
            await context._receive(message)
        elif message["type"] == "error" and "context" not in message:
            logger.info("the server says: %r", message["message"])

    def _drop_hopeless(self, reason: str | None) -> None:
        lost = VoxtickError(f"the connection was lost{f': {reason}' if reason else ''}", "connection_failed")
        for context in list(self._contexts.values()):
            if not context._ledger.can_replay or context._ledger.replays >= MAX_REPLAYS:
                context._finish(lost)

    async def _reconnect(self) -> None:
        await asyncio.sleep(FIRST_DELAY_SECONDS)
        try:
            await self._connect(self._keep_waiting)
        except VoxtickError as error:
            if self._outbox is None:  # Another caller's attempt may just have succeeded.
                self._fail_all(error)

    def _keep_waiting(self) -> bool:
        for context in list(self._contexts.values()):
            if not (self._retries or context._ledger.has_audio):
                context._finish(VoxtickError("the connection was lost", "connection_failed"))
        return bool(self._contexts)

    def _fail_all(self, error: VoxtickError) -> None:
        for context in list(self._contexts.values()):
            context._finish(error)


def closed_error() -> VoxtickError:
    return VoxtickError("the client was closed", "connection_failed")


async def _write(socket: ClientConnection, outbox: asyncio.Queue[bytes]) -> None:
    with suppress(ConnectionClosed):
        while True:
            await socket.send(await outbox.get())


async def _feed(context: AsyncContext, text: str | Iterable[str] | AsyncIterable[str]) -> None:
    try:
        if isinstance(text, AsyncIterable):
            async for part in text:
                await context.send(part)
        else:
            for part in [text] if isinstance(text, str) else text:
                await context.send(part)
    finally:  # If the source fails, what it has given is spoken before its error is raised.
        await context.end()
