"""Child processes: how one is started and spoken to, and what it does first."""

import asyncio
import ctypes
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from . import logs
from .ipc import READ_BYTES, MessageReader, pack

PR_SET_PDEATHSIG = 1
# Turns that an OpenMP thread spins before it sleeps. With GNU's own 300,000, two workers on the same cores
# spend their time waiting for threads that cannot run, and a tick takes seconds.
SPIN_COUNT = 2000
EXIT_POLL_SECONDS = 0.005


class Child:
    """The parent's end of a child's socket."""

    def __init__(
        self, process: subprocess.Popen[bytes], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.pid = process.pid
        self._process, self._reader, self._writer = process, reader, writer
        self._messages, self._received = MessageReader(), deque[Any]()

    def send(self, message: object) -> None:
        """A message for a child that has gone is dropped, since `receive` reports that."""
        if not self._writer.is_closing():
            self._writer.write(pack(message))

    async def receive(self) -> Any:
        """Raises `ConnectionError` once the child has ended, or has been given up."""
        while not self._received:
            if not (data := await self._reader.read(READ_BYTES)):
                raise ConnectionResetError
            self._received += self._messages.feed(data)
        return self._received.popleft()

    def give_up(self) -> None:
        self._writer.transport.abort()

    async def exit_status(self) -> int:
        return await _exit_status(self._process)


def spawn(module: str, *descriptors: int) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Runs `python -m MODULE SOCKET_FD DESCRIPTORS...`, and also returns this end of that socket."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        descriptors = (theirs.fileno(), *descriptors)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C is for the parent. The child follows when its socket closes.
        )
        return process, ours.dup()


@asynccontextmanager
async def start_child(module: str, *descriptors: int) -> AsyncIterator[Child]:
    """As `spawn`, for an event loop. The child is killed when the block ends."""
    # uvloop's own way of starting a process forks, which would hold up the loop for longer.
    process, kept = spawn(module, *descriptors)
    writer = None
    try:
        reader, writer = await asyncio.open_connection(sock=kept)
        yield Child(process, reader, writer)
    finally:
        process.kill()
        (writer or kept).close()
        await _exit_status(process)


async def _exit_status(process: subprocess.Popen[bytes]) -> int:
    """A stuck driver can delay the exit for long, so this neither blocks nor takes up a thread."""
    while (status := process.poll()) is None:  # noqa: ASYNC110
        await asyncio.sleep(EXIT_POLL_SECONDS)
    return status


def become_child() -> None:
    """Call it before torch is imported, which is when OpenMP reads its settings."""
    logs.configure()
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPIN_COUNT))
    # A supervisor may signal every process of a service, and the gateway needs its children while it drains.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # A child also ends when its socket closes, but one that is stopped or stuck would not see that.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
