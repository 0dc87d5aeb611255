"""Has a codec's worker turn clips of audio into codes."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack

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
            recording = await asyncio.to_thread(read)
            worker = min(self._workers, key=lambda worker: (not worker.engine, len(worker.running)))
            if not worker.engine:
                raise RequestError("the engine is restarting", "overloaded")
            job = asyncio.wrap_future(worker.engine.encode(recording))
            # The worker cannot be called back, so the turn outlasts a request that is cancelled.
            kept = turn.pop_all()
            asyncio.gather(job, return_exceptions=True).add_done_callback(lambda _: kept.close())
        codes = await asyncio.shield(job)
        assert isinstance(codes, Prefix)
        return codes
