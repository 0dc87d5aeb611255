"""A process that runs slow converters: `python -m voxtick.gateway.conversion_worker SOCKET_FD`."""

import logging
import os
import pickle
import socket
import sys
from contextlib import suppress
from typing import Any, Literal

from ..engine.child import become_child
from ..engine.garbage import settle
from ..engine.messages import HEADER, pack
from ..voices.errors import RequestError
from .conversion import Converter

logger = logging.getLogger(__name__)

NICENESS = 5  # Where cores are short, the gateway and the engine, which serve every stream, come first.
Action = Literal["open", "begin", "convert", "finish", "close"]  # The middle three get a reply, in order.


def _reply(converter: Converter, action: Action, frames: Any) -> object:
    try:
        if action == "convert":
            return [(converter.convert(*frame), converter.progress) for frame in frames]
        return converter.begin() if action == "begin" else converter.finish()
    except Exception:  # One stream's failure must not stop the others.
        logger.exception("a conversion failed")
        return RequestError("the server could not convert this stream's audio", "engine_failed")


def main(descriptor: int) -> None:
    become_child()
    os.nice(NICENESS)
    settle()
    converters: dict[int, Converter] = {}
    with (
        suppress(ConnectionError, EOFError, pickle.UnpicklingError),
        socket.socket(fileno=descriptor) as gateway,
    ):
        gateway.sendall(pack(None))
        source = gateway.makefile("rb")
        while header := source.read(HEADER.size):
            id, action, argument = pickle.loads(source.read(*HEADER.unpack(header)))
            if action == "open":
                converters[id] = Converter(*argument)
            elif action == "close":
                del converters[id]
            else:
                gateway.sendall(pack(_reply(converters[id], action, argument)))


if __name__ == "__main__":
    main(int(sys.argv[1]))
