"""Starts a process that converts audio, and talks to it."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import AsyncExitStack
from typing import Any, Literal

from ...common.deadline import Deadline
from ...common.errors import RequestError
from ...common.process import Child, start_child
from ...engine.interface.messages import LOADING_STALL_SECONDS
from .costs import Spent

logger = logging.getLogger(__name__)

Action = Literal["open", "close", "begin", "convert", "finish"]  # The last three get a reply.


class ConversionProcess:
    """A stream waits for each reply, so no more requests are queued than there are streams."""

    def __init__(self, patience: float, on_spent: Callable[[int, Spent], None]) -> None:
        self.streams = 0
        self.claims = Counter[Hashable]()  # of live streams with audio to convert, by kind
        self.load = 0.0  # the share of its time that they need, as last worked out
        self._patience, self._on_spent = patience, on_spent
        self._hung = Deadline(self._give_up)
        self._hung.set(LOADING_STALL_SECONDS)
        self.is_ready = self.has_stopped = False
        self._unsent: list[object] = []  # until the process exists
        self._child: Child | None = None
        self._replies: dict[int, asyncio.Future[Any]] = {}
        self._running = asyncio.create_task(self._run())

    def tell(self, id: int, action: Action, argument: object = None, due: float = 0) -> None:
        if self._child is None:
            self._unsent.append((id, action, argument, due))
        else:
            self._child.send((id, action, argument, due))

    async def ask(self, id: int, action: Action, argument: object = None, due: float = 0) -> Any:
        """The process serves its requests in the order of `due`."""
        if self.has_stopped:
            raise _stopped()
        self.tell(id, action, argument, due)
        if not self._hung.is_set:
            self._hung.set(self._patience)
        reply = self._replies[id] = asyncio.get_running_loop().create_future()
        if isinstance(result := await reply, RequestError):
            raise result
        return result

    def close(self, id: int) -> None:
        self.tell(id, "close")
        if reply := self._replies.pop(id, None):
            reply.cancel()
        if self.is_ready and not self._replies:
            self._hung.clear()

    def _give_up(self) -> None:
        if self._child:
            self._child.give_up()

    async def _run(self) -> None:
        async with AsyncExitStack() as stack:  # The streams hear of the end before the exit is waited for.
            try:
                self._child = await stack.enter_async_context(start_child(f"{__package__}.worker"))
                await self._pass_replies(self._child)
            except OSError:
                logger.warning("a conversion process stopped, and ended %d streams", self.streams)
            finally:
                self._stop()

    async def _pass_replies(self, child: Child) -> None:
        for message in self._unsent:
            child.send(message)
        self._unsent.clear()
        await child.receive()
        self.is_ready = True
        while True:
            if self._replies:
                self._hung.set(self._patience)
            else:
                self._hung.clear()
            id, result, spent = await child.receive()
            self._on_spent(id, spent)
            if (reply := self._replies.pop(id, None)) and not reply.cancelled():
                reply.set_result(result)

    def _stop(self) -> None:
        self.has_stopped = True
        self._hung.cancel()
        for reply in self._replies.values():
            if not reply.done():
                reply.set_result(_stopped())


def _stopped() -> RequestError:
    return RequestError("the process that converted this stream's audio stopped", "engine_failed")
