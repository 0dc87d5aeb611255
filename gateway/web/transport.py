"""uvicorn's websocket, with a short way in for small messages and a short way out for batches.

Through ASGI and the websockets parser, a message costs more than all else that the gateway does with it. The
handshake, control frames, fragments, large messages and every fault still go the usual way.

This uses names that uvicorn does not document, so pyproject.toml bounds its version and a test lists them.
"""

import struct
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode, Frame
from websockets.protocol import OPEN

from ...common.errors import RequestError
from ..models.meter import note_refusal
from ..streams.caller import ALLOWANCE_BYTES, Budget, Pool

EXTENSION = "voxtick.link"
# A frame's first byte, for a message that is whole, and the bit of its second byte that says it is masked.
WHOLE_TEXT, WHOLE_BINARY, MASKED = 0x81, 0x82, 0x80
# The rest of the second byte is the length, unless it is one of these, which say that the length follows.
IN_TWO_BYTES, IN_EIGHT_BYTES = 126, 127
MASK_BYTES = 4
SHORTCUTS_PER_READ = 16  # More than these go through the queue, whose reader lets other clients have a turn.
MAX_UNREAD_PONGS = 1000
FRAGMENTS_KEPT_APART = 1024  # Each takes far more memory than its bytes, which may be none.
_SHORT, _MEDIUM, _LONG = struct.Struct("!BB"), struct.Struct("!BBH"), struct.Struct("!BBQ")

# It is offered a message at once, and returns whether it took it.
Shortcut = Callable[[str | bytes], bool]


class SocketLink(WebSocketsSansIOProtocol):
    """Compression must be off, since these frames do not pass through extensions."""

    def __init__(self, *arguments: Any, patience: float, pool: Pool, **options: Any) -> None:
        """`patience` is for the answer to a close, which comes once the client has read all its audio."""
        super().__init__(*arguments, **options)
        self.close_timeout = max(self.close_timeout, patience)
        self.owes_key = False  # It may not use the server's budget yet.
        self._shortcut: Shortcut | None = None
        self._header = b""  # the start of a frame whose length has yet to arrive
        self._owed = 0  # bytes of the frame that the usual parser is in the middle of
        self._budget = Budget(pool)  # for messages, from their first byte until the next is asked for
        self._arriving = 0  # bytes of that, of the message that is not whole yet
        self._whole: deque[int] = deque([0])  # of the latest that was handed over, and of those after it
        self._unread_pongs = 0  # since the client last kept up

    async def run_asgi(self) -> None:
        extensions = self.scope.setdefault("extensions", {})
        extensions[EXTENSION] = {"link": self}
        try:
            await super().run_asgi()
        finally:
            del extensions[EXTENSION]  # It is a reference cycle.

    # Out

    def write(self, messages: Sequence[str | bytes]) -> bool:
        """In one write. Once the socket is closing they are dropped, and `next_message` tells of that."""
        if self.conn.state is not OPEN or self.transport.is_closing():
            return True
        parts: list[bytes] = []
        for message in messages:
            kind, payload = (
                (WHOLE_TEXT, message.encode()) if isinstance(message, str) else (WHOLE_BINARY, message)
            )
            if (size := len(payload)) < IN_TWO_BYTES:
                parts += _SHORT.pack(kind, size), payload
            elif size < 2**16:
                parts += _MEDIUM.pack(kind, IN_TWO_BYTES, size), payload
            else:
                parts += _LONG.pack(kind, IN_EIGHT_BYTES, size), payload
        self.transport.write(b"".join(parts))
        return self.writable.is_set()

    async def unblocked(self) -> None:
        await self.writable.wait()

    def resume_writing(self) -> None:
        self._unread_pongs = 0
        super().resume_writing()

    def handle_ping(self) -> None:
        self._unread_pongs += not self.writable.is_set()
        if self._unread_pongs <= MAX_UNREAD_PONGS:
            return super().handle_ping()
        reason = f"a client left over {MAX_UNREAD_PONGS} pongs unread"
        note_refusal(RequestError(reason, "limit"), log_text=False)
        self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._give_back_memory()
        super().connection_lost(exc)

    def _give_back_memory(self) -> None:
        self._budget.release()
        self._whole.clear()

    # In

    async def next_message(self, shortcut: Shortcut) -> str | bytes | None:
        """The next that `shortcut` does not take meanwhile, or `None` once the client has gone."""
        self._shortcut = shortcut
        if self._whole:
            self._budget.add(-self._whole.popleft())
        try:
            event: Mapping[str, Any] = await self.receive()
        finally:
            self._shortcut = None
        return event.get("bytes", event.get("text"))

    def data_received(self, data: bytes) -> None:
        if not self.handshake_initiated:
            return super().data_received(data)
        if self._header:
            data, self._header = self._header + data, b""
        start = 0 if self._owed else self._offer_small_messages(data)
        while start < len(data) and not self.transport.is_closing():
            if not self._owed:
                if (size := _frame_size(data, start)) is None:
                    self._header = data[start:]
                    return
                self._owed = size
            part = data[start : start + self._owed]
            self._owed -= len(part)
            start += len(part)
            super().data_received(part)
            if self._owed or self.frames:
                # Pongs and the headers of fragments are not kept, and may come without end.
                self._charge(min(len(part), self.config.ws_max_size - self._arriving))
            elif self._arriving:
                self._budget.add(-self._arriving)
                self._arriving = 0

    def send_receive_event_to_app(self) -> None:
        if not self.close_sent:
            self._whole.append(size := sum(map(len, self.frames)))
            self._budget.add(size)
        super().send_receive_event_to_app()

    def _charge(self, size: int) -> None:
        try:
            if self.owes_key and self._arriving + size > ALLOWANCE_BYTES:
                raise RequestError(f"a message with a key may have {ALLOWANCE_BYTES} bytes at most", "limit")
            self._budget.charge(size)
            self._arriving += size
        except RequestError as error:
            note_refusal(error, log_text=False)
            self._give_back_memory()
            self.conn.fail(CloseCode.TRY_AGAIN_LATER, str(error))
            self.transport.write(b"".join(self.conn.data_to_send()))
            self.transport.close()

    def handle_cont(self, event: Frame) -> None:
        if len(self.frames) >= FRAGMENTS_KEPT_APART:
            self.frames = [b"".join(self.frames)]
        super().handle_cont(event)

    def _offer_small_messages(self, data: bytes) -> int:
        """Those that are whole and come first in `data`. Returns the bytes that were taken."""
        if self._shortcut is None or self.frames or not self.queue.empty() or self.conn.state is not OPEN:
            return 0
        start, available = 0, len(data)
        for _ in range(SHORTCUTS_PER_READ):
            if (body := start + 2 + MASK_BYTES) > available:
                break
            kind, size = data[start], data[start + 1] ^ MASKED
            if kind not in (WHOLE_TEXT, WHOLE_BINARY) or size >= IN_TWO_BYTES or body + size > available:
                break
            mask = (data[body - MASK_BYTES : body] * (size // MASK_BYTES + 1))[:size]
            message = (int.from_bytes(data[body : body + size]) ^ int.from_bytes(mask)).to_bytes(size)
            try:
                message = message.decode() if kind == WHOLE_TEXT else message
            except UnicodeDecodeError:
                break
            if not self._shortcut(message):
                break
            start = body + size
        return start


def link_of(scope: Mapping[str, Any]) -> SocketLink:
    return scope["extensions"][EXTENSION]["link"]


def _frame_size(data: bytes, start: int) -> int | None:
    """With its header. `None` until enough of that has arrived."""
    if len(data) < start + 2:
        return None
    is_masked, size = divmod(data[start + 1], MASKED)
    length_bytes = {IN_TWO_BYTES: 2, IN_EIGHT_BYTES: 8}.get(size, 0)
    if len(data) < start + 2 + length_bytes:
        return None
    if length_bytes:
        size = int.from_bytes(data[start + 2 : start + 2 + length_bytes])
    return 2 + length_bytes + is_masked * MASK_BYTES + size
