import json
from contextlib import contextmanager

import pytest
from support.serving import KEY, PATIENCE, running_server
from websockets import ConnectionClosed
from websockets.sync.client import connect


class JsonSocket:
    """Binary frames come as they are."""

    def __init__(self, raw):
        self.raw = raw

    def send(self, **fields):
        self.raw.send(json.dumps({name.rstrip("_"): value for name, value in fields.items()}))

    def receive(self):
        frame = self.raw.recv(PATIENCE)
        return frame if isinstance(frame, bytes) else json.loads(frame)

    def until(self, **fields):
        messages = [self.receive()]
        while not (isinstance(messages[-1], dict) and fields.items() <= messages[-1].items()):
            messages.append(self.receive())
        return messages

    def until_closed(self):
        messages = []
        with pytest.raises(ConnectionClosed):
            while True:
                messages.append(self.receive())
        return messages


@pytest.fixture(scope="session")
def small_server():
    """hum takes four frames over a word, and ends a segment with one more."""
    options = ["--model", "hum", "--slots", 2, "--max-contexts", 4, "--max-message-bytes", 100_000]
    options += ["--max-file-mb", 1, "--vendor-queue-timeout", 0.3, "--alias", "ghost=nobody"]
    with running_server(*options, "--flush-after-word", 60, "--header-timeout", 3) as server:
        yield server


@pytest.fixture
def server(small_server):
    yield small_server
    small_server.wait_for(used=0)


@pytest.fixture
def dial(server):
    @contextmanager
    def dial(path, headers=None, to=server, **options):
        headers = {"Authorization": f"Bearer {KEY}"} if headers is None else headers
        options = {"max_queue": None, "close_timeout": 1} | options
        with connect(f"ws://127.0.0.1:{to.port}{path}", additional_headers=headers, **options) as raw:
            yield JsonSocket(raw)

    return dial
