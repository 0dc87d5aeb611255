"""Opens the files of a voice, which anyone who can write to its folder may have made into something else."""

import errno
import io
import os
import stat
from pathlib import Path
from typing import BinaryIO

MAX_VOICE_BYTES = 2**31  # Each kind of voice may have a lower limit.


def check_file(status: os.stat_result, most_bytes: int = MAX_VOICE_BYTES) -> None:
    """A pipe or a device could keep its reader waiting for ever."""
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not an ordinary file")
    if status.st_size > most_bytes:
        raise OSError(errno.EFBIG, f"it is larger than {most_bytes} bytes")


def open_file(file: Path, most_bytes: int = MAX_VOICE_BYTES) -> BinaryIO:
    """It never waits, even if the file has been swapped since it was listed. It raises `OSError`."""
    check_file(status := file.stat(), most_bytes)  # Merely opening a device can set it going.
    if not status.st_size:  # The kernel's own files claim this size, and some of them never end.
        return io.BytesIO()
    data = open(file, "rb", opener=_without_waiting)  # noqa: SIM115
    try:
        check_file(os.fstat(data.fileno()), most_bytes)
    except OSError:
        data.close()
        raise
    return data


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY)
