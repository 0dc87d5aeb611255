"""Runs a function that may crash, hang or damage its memory, in a new process for each call."""

import os
import pickle
import signal
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

from .ipc import pack, receive
from .process import spawn

Input = TypeVar("Input")
Result = TypeVar("Result")

START_SECONDS = 12.0  # for the server to import a function and fork
WAIT_SECONDS = 10.0  # for a call that neither ends nor uses up its processor time
EXTRA_BYTES = 2**28  # that a call may allocate


class CallFailed(Exception):
    """The function crashed, raised an error, or passed a limit on its time or memory."""


class _Server:
    """The one process that forks for all of this process's calls. It ends when its socket closes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    @contextmanager
    def call(self, request: object) -> Iterator[socket.socket]:
        """An `OSError` in the block is taken as the server's, and the next call starts another."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.settimeout(START_SECONDS)
            with self._lock:
                running = self._running = self._running or spawn(f"{__package__}.fork_server")
            try:
                with self._lock:
                    running[1].setblocking(False)  # A server that has stopped reading must not hold the lock.
                    socket.send_fds(running[1], [b"."], [theirs.fileno()])
                theirs.close()
                ours.sendall(pack(request))
                yield ours
            except OSError:
                with self._lock:
                    if self._running is running:
                        self._running = None
                        running[0].kill()
                        running[1].close()
                raise


_SERVER = _Server()


class Isolated(Generic[Input, Result]):
    """Several threads may call it at once, and nothing that one call does can reach another."""

    def __init__(self, function: Callable[[Input], Result], sample: Input, cpu_seconds: float) -> None:
        """Returns at once, while the function loads. It must be picklable, and a fork has no threads.

        `sample` is a harmless input, on which it loads all that it needs.
        """
        self._pickled, self._cpu_seconds = pickle.dumps((function, sample)), cpu_seconds
        with suppress(OSError), _SERVER.call(self._request([])):
            pass

    def map(self, inputs: Sequence[Input]) -> list[Result]:
        """Raises `CallFailed`, the function's error on its sample, or `OSError` if no process would start."""
        try:
            answer = self._ask(inputs)
        except OSError:  # The server may have been killed since the last call.
            answer = self._ask(inputs)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _request(self, inputs: Sequence[Input]) -> object:
        return self._pickled, inputs, self._cpu_seconds, EXTRA_BYTES

    def _ask(self, inputs: Sequence[Input]) -> Any:
        with _SERVER.call(self._request(inputs)) as call:
            answers = receive(call)
            if isinstance(pid := next(answers), Exception):
                return pid
            call.settimeout(WAIT_SECONDS)
            try:
                return next(answers)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            except ConnectionError:
                pass
        return CallFailed()
