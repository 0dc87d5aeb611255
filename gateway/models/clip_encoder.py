"""Has a codec's worker turn clips of audio into codes."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from ...common.errors import RequestError
from ...voices.recording import Prefix, Recording
from .supervisor import Supervisor
from .usage import Usage


class ClipEncoder:
    def __init__(self, workers: list[Supervisor], usage: Usage) -> None:
        self._workers, self._usage = workers, usage
        self._turn = asyncio.Lock()

    async def encode(self, read: Callable[[], Recording]) -> Prefix:
        """One clip at a time, which is read only when its turn has come."""
        self._usage.begin()
        with ExitStack() as turn:
            turn.callback(self._usage.end)
            await self._turn.acquire()
            turn.callback(self._turn.release)
            reading = asyncio.create_task(asyncio.to_thread(read))
            try:
                recording = await asyncio.shield(reading)
            except asyncio.CancelledError:
                _keep_until_done(turn, reading)
                raise
            worker = min(self._workers, key=lambda worker: (not worker.engine, len(worker.running)))
            if not worker.engine:
                raise RequestError("the engine is restarting", "overloaded")
            job = asyncio.wrap_future(worker.engine.encode(recording))
            _keep_until_done(turn, job)
        codes = await asyncio.shield(job)
        assert isinstance(codes, Prefix)
        return codes


def _keep_until_done(turn: ExitStack, work: asyncio.Future[Any]) -> None:
    """Neither a thread nor the worker can be called back, so the turn outlasts a cancelled request."""
    kept = turn.pop_all()
    asyncio.gather(work, return_exceptions=True).add_done_callback(lambda _: kept.close())
