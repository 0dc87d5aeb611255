"""A websocket client that sends any bytes at all, and reads only when it is told to."""

import json
import select
import socket
import struct
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Self

import msgpack
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

HOST = "127.0.0.1"
PATIENCE_SECONDS = 60


def frame(payload: bytes | str, opcode: Opcode | None = None, is_last: bool = True) -> bytes:
    """Its mask is all zeros, so that making it costs nothing."""
    opcode = (Opcode.TEXT if isinstance(payload, str) else Opcode.BINARY) if opcode is None else opcode
    data, first = payload.encode() if isinstance(payload, str) else payload, 0x80 * is_last | opcode
    if len(data) < 126:
        return struct.pack("!BBI", first, 0x80 | len(data), 0) + data
    if len(data) < 2**16:
        return struct.pack("!BBHI", first, 0x80 | 126, len(data), 0) + data
    return struct.pack("!BBQI", first, 0x80 | 127, len(data), 0) + data


def message(type: str, context: object = 0, as_json: bool = False, **fields: object) -> bytes:
    fields = {"type": type, "context": context, **fields}
    return frame(json.dumps(fields) if as_json else msgpack.packb(fields) or b"")


def connect(port: int) -> socket.socket:
    return socket.create_connection((HOST, port), PATIENCE_SECONDS)


class RawSocket:
    def __init__(self, port: int, key: str = "", path: str = "/v1/stream") -> None:
        self.replies: list[dict[str, Any]] = []  # without audio and words
        self.is_dropped = False
        self._socket = connect(port)
        self._readable = select.poll()
        self._readable.register(self._socket, select.POLLIN)
        self._protocol = ClientProtocol(parse_uri(f"ws://{HOST}{path}?api_key={key}"), max_size=None)
        self._protocol.send_request(self._protocol.connect())
        self.send(*self._protocol.data_to_send())
        while not (self.replies or self.is_dropped):
            self.read()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def hang_up(self) -> None:
        """It also ends a send in another thread."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def send(self, *parts: bytes) -> None:
        try:
            self._socket.sendall(b"".join(parts))
        except OSError:
            self.is_dropped = True

    def read(self, most: int = 2**20, patience: float = PATIENCE_SECONDS) -> None:
        """Once."""
        if not self._readable.poll(1000 * patience):
            return
        try:
            data = self._socket.recv(most)
        except ConnectionError:
            data = b""
        self.is_dropped |= not data
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if isinstance(event, Frame) and event.opcode is Opcode.BINARY:
                reply = msgpack.unpackb(event.data)
                self.replies += [reply] * (reply["type"] not in ("audio", "word", "status"))

    def read_for(self, seconds: float, bytes_per_second: int | None = None) -> None:
        ends_at = time.monotonic() + seconds
        while not self.is_dropped and (left := ends_at - time.monotonic()) > 0:
            self.read(bytes_per_second // 10 if bytes_per_second else 2**20, left)
            time.sleep(0.1 if bytes_per_second else 0)

    def catch_up(self, parts: Iterable[bytes]) -> None:
        """Sends these, and reads until the server has dealt with them all."""
        self.send(*parts, message("open", "last"), message("cancel", "last"))
        count = len(self.replies)
        while not self.is_dropped and all(reply.get("context") != "last" for reply in self.replies[count:]):
            count = len(self.replies)
            self.read()

    @property
    def answer(self) -> str:
        """The first error, in short."""
        errors = (reply["message"] for reply in self.replies if reply["type"] == "error")
        return next(errors, "dropped" if self.is_dropped else "served")
