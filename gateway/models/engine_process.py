"""Starts the worker process and talks to it."""

import asyncio
import itertools
import os
import tempfile
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from time import monotonic
from typing import IO, Any

import numpy as np

from ...common.errors import RequestError, VoxtickError
from ...common.process import Child, start_child
from ...engine.interface.messages import (
    LOADING_STALL_SECONDS,
    Acknowledge,
    Alive,
    Command,
    Encode,
    Encoded,
    Load,
    Report,
    map_pcm,
)
from ...engine.interface.slots import ModelInfo
from ...voices.formats import Prepared, Raw
from ..audio.tick_audio import TickAudio

WORKER_MODULE = "voxtick.engine.serving.worker"
WATCH_SECONDS = 0.25
# Each message wakes the worker, which takes the GIL from its tick. So a busy gateway lets commands gather.
SEND_INTERVAL = 0.004


class EngineStopped(VoxtickError):
    pass


class EngineProcess:
    def __init__(self, child: Child, shared: IO[bytes]) -> None:
        self.pid = child.pid
        self._child = child
        self._shared = shared
        self._pcm = np.empty(0)
        self._outbox: list[Command] = []
        self._next_send_at = 0.0
        self._loop = asyncio.get_running_loop()
        self._job_ids = itertools.count()
        self._jobs: dict[int, Future[Prepared]] | None = {}  # until the engine stops
        self._jobs_lock = threading.Lock()
        self._silent_for, self._next_within = 0.0, float(LOADING_STALL_SECONDS)
        self._is_hung = False

    async def watch(self, patience: float) -> None:
        """Gives the worker up once it has been silent for too long.

        It counts turns and not the clock, so that a stall of the gateway is not held against the worker.
        """
        while self._silent_for <= max(patience, self._next_within):
            await asyncio.sleep(WATCH_SECONDS)
            self._silent_for += WATCH_SECONDS
        self._is_hung = True
        self._child.give_up()

    async def loaded(self) -> ModelInfo:
        answer = await self._receive()
        if isinstance(answer, VoxtickError):
            raise answer
        self._pcm = map_pcm(self._shared.fileno(), answer)
        return answer

    def send(self, *commands: Command) -> None:
        """All that is sent in one turn of the event loop goes as one message."""
        if commands and not self._outbox:
            self._loop.call_later(max(0, self._next_send_at - monotonic()), self._flush)
        self._outbox += commands

    def encode(self, voice: Raw) -> Future[Prepared]:
        """Any thread may ask. The answer comes by way of `next_report`."""
        with self._jobs_lock:
            if self._jobs is None:
                raise RequestError("the engine has stopped", "engine_failed")
            answer = self._jobs[job := next(self._job_ids)] = Future[Prepared]()
            answer.set_running_or_notify_cancel()  # The worker cannot be called back.
            self._loop.call_soon_threadsafe(self.send, Encode(job, voice))
        return answer

    def abandon_jobs(self) -> None:
        with self._jobs_lock:
            jobs, self._jobs = self._jobs or {}, None
        for answer in jobs.values():
            answer.set_exception(RequestError("the engine has stopped", "engine_failed"))

    def _flush(self) -> None:
        self._child.send(self._outbox)
        self._outbox, self._next_send_at = [], monotonic() + SEND_INTERVAL

    async def next_report(self) -> tuple[Report, TickAudio]:
        """A tick's report and its frames, which must be read before the event loop's next turn.

        Raises `EngineStopped` if the worker has died or hangs.
        """
        while isinstance(report := await self._receive(), Encoded):
            if not self._jobs:
                continue
            if isinstance(report.result, RequestError):
                self._jobs.pop(report.job).set_exception(report.result)
            else:
                self._jobs.pop(report.job).set_result(report.result)
        self.send(Acknowledge())
        return report, TickAudio(self._pcm[report.bank, : len(report.voiced)])

    async def _receive(self) -> Any:
        try:
            while True:
                message, self._silent_for = await self._child.receive(), 0.0
                if not isinstance(message, Alive):
                    return message
                self._next_within = message.next_within
        except ConnectionError:
            self.abandon_jobs()
            if self._is_hung:
                raise EngineStopped(f"the engine process hung for {self._silent_for:.0f} s") from None
            code = await self._child.exit_status()
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise EngineStopped(f"the engine process {cause}") from None


@asynccontextmanager
async def start_engine(request: Load, patience: float) -> AsyncIterator[EngineProcess]:
    with _anonymous_file() as shared:
        async with start_child(WORKER_MODULE, shared.fileno()) as child:
            engine = EngineProcess(child, shared)
            watching = asyncio.create_task(engine.watch(patience))
            try:
                child.send(request)
                yield engine
            finally:
                watching.cancel()
                engine.abandon_jobs()


def _anonymous_file() -> IO[bytes]:
    """It has no name, so nothing is left behind by a crash."""
    if hasattr(os, "memfd_create"):  # conda's Python lacks it, even on Linux.
        return os.fdopen(os.memfd_create("voxtick-pcm"), "r+b")
    return tempfile.TemporaryFile()
