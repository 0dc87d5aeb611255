"""The time between SIGTERM and the exit, in which streams finish and no connection is taken."""

import asyncio

from ...common.errors import RequestError


class ShuttingDown(RequestError):
    def __init__(self) -> None:
        super().__init__("the server is shutting down", "overloaded")


class Drain:
    def __init__(self, seconds: float) -> None:
        self.started, self.half_over, self.over = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.seconds = seconds

    def start(self) -> None:
        if not self.started.is_set():
            self.started.set()
            loop = asyncio.get_running_loop()
            loop.call_later(self.seconds / 2, self.half_over.set)
            loop.call_later(self.seconds, self.over.set)

    def check_not_started(self) -> None:
        if self.started.is_set():
            raise ShuttingDown

    async def fail_when_over(self) -> None:
        await self.over.wait()
        raise ShuttingDown
