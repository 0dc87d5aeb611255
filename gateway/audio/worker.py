"""A process that runs slow converters: `python -m voxtick.gateway.audio.worker SOCKET_FD`."""

import logging
import os
import socket
import sys
from contextlib import suppress
from time import monotonic, process_time
from typing import Any

from ...common.errors import RequestError
from ...common.garbage import FreedMemory, freeze_startup_objects
from ...common.ipc import READ_BYTES, MessageReader, pack
from ...common.process import become_child
from ...engine.interface.capacity import COMFORTABLE_SECONDS
from .converter import Converter
from .costs import Spent
from .process import Action

logger = logging.getLogger(__name__)

NICENESS = 5  # Where cores are short, the gateway and the engine, which serve every stream, come first.


def _reply(converter: Converter, action: Action, frames: Any) -> object:
    try:
        if action == "convert":
            return converter.convert_all(frames)
        return converter.begin() if action == "begin" else converter.finish()
    except Exception:  # One stream's failure must not stop the others.
        logger.exception("a conversion failed")
        return RequestError("the server could not convert this stream's audio", "engine_failed")


class Requests:
    """Each stream has at most one request. The one whose listener would run dry first is served first.

    Background streams get the time that is left once every listener has enough in hand.
    """

    def __init__(self) -> None:
        self.waiting: dict[int, tuple[Action, Any, float]] = {}
        self._converters: dict[int, Converter] = {}
        self._background: set[int] = set()

    def take(self, id: int, action: Action, argument: Any, due: float = 0) -> None:
        if action == "open":
            format, source_rate, background = argument
            self._converters[id] = Converter(format, source_rate)
            if background:
                self._background.add(id)
        elif action == "close":
            self._background.discard(id)
            self._converters.pop(id).close()
            self.waiting.pop(id, None)
        else:
            self.waiting[id] = action, argument, due

    def serve_one(self) -> tuple[int, object, float]:
        """Returns the stream, its reply, and the seconds of audio in that."""
        comfortable = monotonic() + COMFORTABLE_SECONDS

        def urgency(id: int) -> tuple[float, float]:
            due = self.waiting[id][2]
            return max(due, comfortable) if id in self._background else due, due

        converter = self._converters[id := min(self.waiting, key=urgency)]
        action, frames, _ = self.waiting.pop(id)
        before = converter.seconds
        return id, _reply(converter, action, frames), converter.seconds - before


def main(descriptor: int) -> None:
    become_child()
    os.nice(NICENESS)
    freeze_startup_objects()
    requests, reader, freed_memory = Requests(), MessageReader(), FreedMemory()
    with suppress(ConnectionError), socket.socket(fileno=descriptor) as gateway:
        gateway.sendall(pack(None))
        cpu, wall = process_time(), monotonic()  # as of the last reply, but for the time without work
        while True:
            is_idle = not requests.waiting
            if is_idle:
                freed_memory.return_if_due()
            with suppress(BlockingIOError):
                if not (data := gateway.recv(READ_BYTES, 0 if is_idle else socket.MSG_DONTWAIT)):
                    return
                if is_idle:
                    wall = monotonic()
                for message in reader.feed(data):
                    requests.take(*message)
            if requests.waiting:
                id, reply, audio = requests.serve_one()
                spent = Spent(process_time() - cpu, monotonic() - wall, audio)
                cpu, wall = cpu + spent.cpu, wall + spent.wall
                gateway.sendall(pack((id, reply, spent)))


if __name__ == "__main__":
    main(int(sys.argv[1]))
