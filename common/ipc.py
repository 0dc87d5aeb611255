"""Messages between voxtick's own processes: each is a length, followed by a pickle."""

import pickle
import socket
import struct
from collections.abc import Iterator
from typing import Any

READ_BYTES = 2**18
_LENGTH = struct.Struct("!I")


def pack(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(body)) + body


class MessageReader:
    """It does no I/O, so that a thread, a polling loop and the event loop can all use it."""

    def __init__(self) -> None:
        self._unread = bytearray()

    def feed(self, data: bytes) -> list[Any]:
        """Returns the messages that these bytes complete."""
        unread, messages = self._unread, []
        unread += data
        while len(unread) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(unread)[0]
            if len(unread) < end:
                break
            messages.append(pickle.loads(unread[_LENGTH.size : end]))
            del unread[:end]
        return messages


def receive(source: socket.socket) -> Iterator[Any]:
    """The messages of a blocking socket. Asking for one more after it has closed raises `ConnectionError`."""
    reader = MessageReader()
    while data := source.recv(READ_BYTES):
        yield from reader.feed(data)
    raise ConnectionResetError("the other process has ended")
