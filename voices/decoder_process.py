"""The process in which audio files are decoded, under limits on memory and processor time.

A few bytes can make FFmpeg inflate a header, build an index or decode a packet of any size, all within one
call. No check before or after that call can stop it, but the operating system can.
"""

import errno
import gc
import io
import os
import resource
import signal
import sys
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import BinaryIO, NamedTuple, cast

import psutil

from ..common.errors import RequestError
from .decoding import SAMPLE_BYTES, decode

AUDIO_SECONDS = 30  # The processor time starts anew after this much audio.
OUT_OF_MEMORY, OUT_OF_TIME = errno.ENOMEM, -signal.SIGPROF  # exit statuses
MESSAGE_BYTES = 2**18


class Job(NamedTuple):
    """The file's descriptor follows it. The answer is pieces of samples, then `None` or a `RequestError`."""

    name: str  # Its suffix helps to tell the format.
    rate: int
    seconds: float
    memory: int
    processor_seconds: float


class _SharedFile(io.FileIO):
    """It has a position of its own, because the descriptor's is the parent's too."""

    _position = 0

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:
            size = os.fstat(self.fileno()).st_size
        data = os.pread(self.fileno(), size, self._position)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        place = offset + (0, self._position, os.fstat(self.fileno()).st_size)[whence]
        if place < 0:
            raise OSError(errno.EINVAL, "before the start of the file")
        self._position = place
        return place

    def tell(self) -> int:
        return self._position


def main(parent: Connection) -> None:
    # A supervisor may signal every process of a service, and the gateway needs this one while it drains.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    while True:
        job = Job(*parent.recv())
        with _SharedFile(recv_handle(parent)) as file:
            file.name = job.name
            try:
                _run(job, cast(BinaryIO, file), parent)
                parent.send(None)
            except RequestError as error:
                parent.send(error)
        signal.setitimer(signal.ITIMER_PROF, 0)
        gc.collect()  # A container and its streams refer to each other.


def _run(job: Job, file: BinaryIO, parent: Connection) -> None:
    if sys.platform == "linux":  # Elsewhere this limit does not cover mapped memory.
        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        wanted = psutil.Process().memory_info().data + job.memory
        resource.setrlimit(
            resource.RLIMIT_DATA, (wanted if most == resource.RLIM_INFINITY else min(wanted, most), most)
        )
    signal.setitimer(signal.ITIMER_PROF, job.processor_seconds)
    unsent, earned = bytearray(), 0
    for piece in decode(file, job.rate, job.seconds):
        unsent += piece
        if len(unsent) >= MESSAGE_BYTES:
            parent.send(unsent)
            unsent.clear()
        if (earned := earned + len(piece)) >= AUDIO_SECONDS * job.rate * SAMPLE_BYTES:
            signal.setitimer(signal.ITIMER_PROF, job.processor_seconds)
            earned = 0
    parent.send(unsent)


if __name__ == "__main__":
    try:
        main(Connection(int(sys.argv[1])))
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except (EOFError, ConnectionError):
        pass  # The parent has gone.
