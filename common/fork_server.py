"""The process behind `isolation.py`: `python -m voxtick.common.fork_server SOCKET_FD`.

Each call comes as a socket of its own, and runs in a fork that ends with it. This process only ever runs a
function on its sample, so that the forks start with all that the function loads on first use.
"""

import os
import pickle
import resource
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import psutil

from .ipc import pack, receive

FUNCTIONS_KEPT = 64


@lru_cache(FUNCTIONS_KEPT)
def _warm(pickled: bytes) -> Callable[[Any], object]:
    function, sample = pickle.loads(pickled)
    function(sample)
    return function


def _confine(cpu_seconds: float, most_bytes: int) -> None:
    os.dup2(nowhere := os.open(os.devnull, os.O_WRONLY), 1)  # What native code prints may quote its input.
    os.dup2(nowhere, 2)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # Its signal ends the process, even in native code.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # The limit is lower already, or the system has none.
        resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))


def _serve(parent: socket.socket, call: socket.socket) -> None:
    """It answers with the error of a function that cannot load, or else the fork's id and the results."""
    pickled, inputs, cpu_seconds, extra_bytes = next(receive(call))
    try:
        function = _warm(pickled)
    except Exception as error:
        call.sendall(pack(error))
        return
    most_bytes = psutil.Process().memory_info().vms + extra_bytes
    if os.fork():
        return
    try:
        parent.close()
        call.sendall(pack(os.getpid()))
        _confine(cpu_seconds, most_bytes)
        call.sendall(pack([function(each) for each in inputs]))
    finally:
        os._exit(0)


def main(descriptor: int) -> None:
    # A process that forks should have no threads, and these libraries would start some when imported.
    os.environ.update(OPENBLAS_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # It is needed for as long as its parent drains.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then clears the forks away.
    with suppress(ConnectionError), socket.socket(fileno=descriptor) as parent:
        while descriptors := socket.recv_fds(parent, 1, 1)[1]:
            with suppress(OSError), socket.socket(fileno=descriptors[0]) as call:
                _serve(parent, call)


if __name__ == "__main__":
    main(int(sys.argv[1]))
