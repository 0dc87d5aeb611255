"""Starts the worker process and talks to it."""

import asyncio
import itertools
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import IO, Any

import numpy as np

from ..engine.messages import (
    HEADER,
    LOADING_STALL_SECONDS,
    Acknowledge,
    Alive,
    Command,
    Encode,
    Encoded,
    Load,
    Report,
    map_pcm,
    pack,
)
from ..engine.slots import ModelInfo
from ..voices.errors import RequestError, VoxtickError
from ..voices.formats import Prepared, Raw

WATCH_SECONDS = 0.25


class EngineStopped(VoxtickError):
    pass


class EngineProcess:
    def __init__(
        self,
        request: Load,
        process: asyncio.subprocess.Process,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        shared: IO[bytes],
    ) -> None:
        self.request = request
        self.pid = process.pid
        self._process = process
        self._reader, self._writer = reader, writer
        self._shared = shared
        self._pcm = np.empty(0)
        self._outbox: list[Command] = []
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
        self._writer.transport.abort()

    async def loaded(self) -> ModelInfo:
        answer = await self._receive()
        if isinstance(answer, VoxtickError):
            raise answer
        self._pcm = map_pcm(self._shared.fileno(), answer)
        return answer

    def send(self, *commands: Command) -> None:
        """All that is sent in one turn of the event loop goes as one message."""
        if commands and not self._outbox:
            self._loop.call_soon(self._flush)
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
        if not self._writer.is_closing():
            self._writer.write(pack(self._outbox))
        self._outbox = []

    async def next_report(self) -> tuple[Report, list[np.ndarray]]:
        """A tick's report and its frames. Raises `EngineStopped` if the worker has died or hangs."""
        while isinstance(report := await self._receive(), Encoded):
            if not self._jobs:
                continue
            if isinstance(report.result, RequestError):
                self._jobs.pop(report.job).set_exception(report.result)
            else:
                self._jobs.pop(report.job).set_result(report.result)
        # One copy per frame, so that a slow listener does not keep its neighbours' audio alive.
        frames = [frame.copy() for frame in self._pcm[report.bank, : len(report.voiced)]]
        self.send(Acknowledge())
        return report, frames

    async def _receive(self) -> Any:
        try:
            while True:
                message, self._silent_for = await receive(self._reader), 0.0
                if not isinstance(message, Alive):
                    return message
                self._next_within = message.next_within
        except (asyncio.IncompleteReadError, ConnectionError):
            self.abandon_jobs()
            if self._is_hung:
                raise EngineStopped(f"the engine process hung for {self._silent_for:.0f} s") from None
            code = await self._process.wait()
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise EngineStopped(f"the engine process {cause}") from None


async def receive(reader: asyncio.StreamReader) -> Any:
    """What a process of ours has packed."""
    (length,) = HEADER.unpack(await reader.readexactly(HEADER.size))
    return pickle.loads(await reader.readexactly(length))


@asynccontextmanager
async def start_engine(request: Load, patience: float) -> AsyncIterator[EngineProcess]:
    ours, theirs = socket.socketpair()
    shared = _anonymous_file()
    with theirs:
        descriptors = (theirs.fileno(), shared.fileno())
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "voxtick.engine.worker", *map(str, descriptors)),
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C is for the gateway; the worker follows when the socket closes.
        )
    reader, writer = await asyncio.open_connection(sock=ours)
    engine = EngineProcess(request, process, reader, writer, shared)
    watching = asyncio.create_task(engine.watch(patience))
    try:
        writer.write(pack(request))
        yield engine
    finally:
        watching.cancel()
        engine.abandon_jobs()
        with suppress(ProcessLookupError):
            process.kill()
        writer.close()
        shared.close()
        await process.wait()


def _anonymous_file() -> IO[bytes]:
    """It has no name, so nothing is left behind by a crash."""
    if sys.platform == "linux":
        return os.fdopen(os.memfd_create("voxtick-pcm"), "r+b")
    return tempfile.TemporaryFile()
