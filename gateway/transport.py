"""uvicorn's websocket, with a short way out for audio.

Sending a message through ASGI takes eight calls and a system call, which was most of the cost of a frame.
"""

import struct
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.protocol import OPEN

EXTENSION = "voxtick.try_send"
MAX_GATHERED_BYTES = 2**16
_WHOLE_TEXT, _WHOLE_BINARY = 0x81, 0x82
_SHORT, _MEDIUM, _LONG = struct.Struct("!BB"), struct.Struct("!BBH"), struct.Struct("!BBQ")


class GatheringProtocol(WebSocketsSansIOProtocol):
    """Compression must be off, since these frames do not pass through extensions."""

    def __init__(self, *arguments: Any, patience: float, **options: Any) -> None:
        """`patience` is for the answer to a close, which comes once the client has read all its audio."""
        super().__init__(*arguments, **options)
        self.close_timeout = max(self.close_timeout, patience)
        self._gathered = bytearray()

    async def run_asgi(self) -> None:
        extensions = self.scope.setdefault("extensions", {})
        extensions[EXTENSION] = {"call": self.try_send}
        try:
            await super().run_asgi()
        finally:
            del extensions[EXTENSION]  # It is a reference cycle.

    def try_send(self, data: str | bytes) -> bool:
        """All that is sent in a turn of the event loop goes in one write. On `False`, send through ASGI."""
        if self.conn.state is not OPEN or self.disconnected or not self.writable.is_set():
            return False
        kind, payload = (_WHOLE_TEXT, data.encode()) if isinstance(data, str) else (_WHOLE_BINARY, data)
        if not self._gathered:
            self.loop.call_soon(self._flush)
        if (size := len(payload)) < 126:
            self._gathered += _SHORT.pack(kind, size)
        else:
            self._gathered += _MEDIUM.pack(kind, 126, size) if size < 2**16 else _LONG.pack(kind, 127, size)
        self._gathered += payload
        if len(self._gathered) >= MAX_GATHERED_BYTES:
            self._flush()
        return True

    def _flush(self) -> None:
        if self._gathered:
            data, self._gathered = self._gathered, bytearray()
            if self.conn.state is OPEN and not self.transport.is_closing():
                self.transport.write(data)

    async def send(self, message: Any) -> None:
        self._flush()
        await self.writable.wait()
        self._flush()  # Another task may have been woken first.
        await super().send(message)

    def shutdown(self) -> None:
        self._flush()
        super().shutdown()

    def send_receive_event_to_app(self) -> None:
        """Reading pauses at the second unread message. At the first, it would cost two system calls each."""
        if self.read_paused or not self.queue.empty():
            return super().send_receive_event_to_app()
        self.read_paused = True
        super().send_receive_event_to_app()
        self.read_paused = False
