"""Keeps a response's audio on the temporary disk until it is whole."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import suppress

from ..session.gateway import Gateway
from ..streams.caller import MB, Budget
from .bodies import on_temporary_disk

PIECE_BYTES = 2**16  # A file of this size stays in memory.


class HeldFile:
    def __init__(self, gateway: Gateway) -> None:
        """`close` must follow."""
        self._file = tempfile.SpooledTemporaryFile(PIECE_BYTES)  # noqa: SIM115
        self._budget = Budget(gateway.shared.files, gateway.settings.max_file_mb * MB)

    @property
    def size(self) -> int:
        return self._budget.used

    @property
    def is_too_large(self) -> bool:
        return self._budget.is_exceeded

    async def add(self, data: bytes) -> None:
        self._budget.add(len(data))
        with on_temporary_disk("the file"):
            await asyncio.to_thread(self._file.write, data)

    async def pieces(self) -> AsyncIterator[bytes]:
        with on_temporary_disk("the file"):
            await asyncio.to_thread(self._file.seek, 0)
            while piece := await asyncio.to_thread(self._file.read, PIECE_BYTES):
                yield piece

    def close(self) -> None:
        self._budget.release()
        with suppress(OSError):  # It tries again to write what did not fit.
            self._file.close()
