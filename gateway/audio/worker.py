"""A process that runs slow converters: `python -m voxtick.gateway.conversion_worker SOCKET_FD`."""

import logging
import os
import pickle
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic
from typing import Any, Literal

from ..engine.child import become_child
from ..engine.garbage import settle
from ..engine.messages import HEADER, pack
from ..voices.errors import RequestError
from .conversion import Converter

logger = logging.getLogger(__name__)

NICENESS = 5  # Where cores are short, the gateway and the engine, which serve every stream, come first.
Action = Literal["open", "begin", "convert", "finish", "close"]  # The middle three get a reply.
READ_BYTES = 2**18


def _reply(converter: Converter, action: Action, frames: Any) -> object:
    try:
        if action == "convert":
            return [(converter.convert(*frame), converter.progress) for frame in frames]
        return converter.begin() if action == "begin" else converter.finish()
    except Exception:  # One stream's failure must not stop the others.
        logger.exception("a conversion failed")
        return RequestError("the server could not convert this stream's audio", "engine_failed")


class Work:
    """Each stream has at most one request. The one whose listener would run dry first is served first."""

    def __init__(self) -> None:
        self.requests: dict[int, tuple[Action, Any]] = {}
        self._converters: dict[int, Converter] = {}
        self._started_at: dict[int, float] = {}

    def take(self, id: int, action: Action, argument: Any) -> None:
        if action == "open":
            self._converters[id] = Converter(*argument)
        elif action == "close":
            for each in (self._converters, self._started_at, self.requests):
                each.pop(id, None)
        else:
            self.requests[id] = action, argument
            if action == "convert":
                self._started_at.setdefault(id, monotonic())

    def serve_one(self) -> tuple[int, object]:
        id = min(self.requests, key=lambda id: self._started_at.get(id, 0) + self._converters[id].seconds)
        return id, _reply(self._converters[id], *self.requests.pop(id))


def _whole_messages(unread: bytearray) -> Iterator[Any]:
    while len(unread) >= HEADER.size and len(unread) >= (end := HEADER.size + HEADER.unpack_from(unread)[0]):
        yield pickle.loads(unread[HEADER.size : end])
        del unread[:end]


def main(descriptor: int) -> None:
    become_child()
    os.nice(NICENESS)
    settle()
    work, unread = Work(), bytearray()
    with suppress(ConnectionError), socket.socket(fileno=descriptor) as gateway:
        gateway.sendall(pack(None))
        while True:
            with suppress(BlockingIOError):
                if not (data := gateway.recv(READ_BYTES, socket.MSG_DONTWAIT if work.requests else 0)):
                    return
                unread += data
                for message in _whole_messages(unread):
                    work.take(*message)
            if work.requests:
                gateway.sendall(pack(work.serve_one()))


if __name__ == "__main__":
    main(int(sys.argv[1]))
