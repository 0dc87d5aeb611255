"""Reads an audio file as people have it, as mono at a given rate. Other processes do the decoding."""

import io
import math
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from typing import BinaryIO

import numpy as np
import psutil

from ..common.errors import RequestError
from . import decoder_process
from .decoder_process import AUDIO_SECONDS, OUT_OF_MEMORY, OUT_OF_TIME, Job

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".mp4", ".aac", ".ogg", ".oga", ".opus", ".webm", ".aiff")
MAX_DECODERS = 3  # Further files wait.
MEMORY_BYTES, MEMORY_PER_BYTE = 48 * 2**20, 0.25  # A long file has a long index.
PROCESSOR_SECONDS = 2  # for each AUDIO_SECONDS
MAX_IDLE_BYTES = 64 * 2**20  # A decoder starts with 40 MB, and may not give back what a file made it take.


class _Decoder:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", decoder_process.__name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent. The child follows when its socket closes.
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: Job, descriptor: int) -> bytearray | RequestError:
        samples = bytearray()
        try:
            self._connection.send(tuple(job))
            send_handle(self._connection, descriptor, self._process.pid)
            while isinstance(answer := self._connection.recv(), bytearray):
                samples += answer
        except (EOFError, OSError):
            self._connection.close()  # If the fault was on this side, that is what ends the process.
            return RequestError(_cause(self._process.wait(), job))
        except BaseException:
            self._end()
            raise
        if psutil.Process(self._process.pid).memory_info().rss > MAX_IDLE_BYTES:
            self._end()
        return answer or samples

    def _end(self) -> None:
        self._process.kill()
        self._process.wait()


_turns = threading.Semaphore(MAX_DECODERS)
_idle: list[_Decoder] = []  # They are kept, since starting one takes longer than decoding a clip.
os.register_at_fork(after_in_child=_idle.clear)


def read_audio(file: BinaryIO, rate: int, seconds: float = math.inf) -> np.ndarray:
    """Reading stops soon after `seconds`."""
    size = file.seek(0, os.SEEK_END)
    _check_whole(file, size)
    memory = MEMORY_BYTES + int(size * MEMORY_PER_BYTE)
    job = Job(str(getattr(file, "name", "")), rate, seconds, memory, PROCESSOR_SECONDS)
    with _turns, _descriptor_of(file) as descriptor:
        decoder = _idle_decoder()
        answer = decoder.run(job, descriptor)
        _idle.append(decoder)
    if isinstance(answer, RequestError):
        raise answer
    if not answer:
        raise RequestError("it is damaged, or too short: it has no samples")
    return np.frombuffer(answer, np.float32)


def _idle_decoder() -> _Decoder:
    try:
        while not (decoder := _idle.pop()).is_alive:
            pass
    except IndexError:
        return _Decoder()
    return decoder


def _cause(exit_status: int, job: Job) -> str:
    if exit_status == OUT_OF_MEMORY:
        return (
            f"decoding it takes more than {job.memory >> 20} MiB of memory: "
            "a frame, a tag, a picture or the index is too large"
        )
    if exit_status == OUT_OF_TIME:
        return f"decoding it takes more than {job.processor_seconds:g} s for {AUDIO_SECONDS} s of audio"
    return f"the decoder stopped on it with status {exit_status}: it may be damaged"


@contextmanager
def _descriptor_of(file: BinaryIO) -> Iterator[int]:
    if isinstance(file, io.BytesIO):
        with tempfile.TemporaryFile() as copy:
            copy.write(file.getvalue())
            copy.flush()
            yield copy.fileno()
    else:
        # A request that is cancelled closes its file, and that number may then go to another caller's.
        with io.FileIO(os.dup(file.fileno())) as own:
            yield own.fileno()


def _check_whole(file: BinaryIO, size: int) -> None:
    """FFmpeg reads half of a WAV or AIFF file without complaint."""
    file.seek(0)
    header = file.read(8)
    promised = int.from_bytes(header[4:], "little" if header.startswith(b"RIFF") else "big")
    if (
        header.startswith((b"RIFF", b"FORM")) and size < promised < 0x7FFF0000
    ):  # A streamed one promises about 2 or 4 GB.
        raise RequestError(f"it is incomplete: {size} bytes of {promised + 8}")
