import asyncio
from contextlib import asynccontextmanager, suppress

import pytest
from support.serving import VOXTICK, running_server


@pytest.fixture(scope="session")
def running():
    with running_server("--slots", 2, "--flush-after-word", 60, command=VOXTICK) as server:
        yield server


@pytest.fixture
def server(running):
    yield running
    running.wait_for(used=0)


@pytest.fixture(scope="session")
def running_hum():
    """Its audio and times are exact, and cost nothing. A busy machine must not cause a flush."""
    flushes = "--flush-after-word", 60, "--flush-after-sentence", 60
    with running_server("--model", "hum", *flushes, command=VOXTICK) as server:
        yield server


@pytest.fixture
def hum(running_hum):
    yield running_hum
    running_hum.wait_for(used=0)


class Link:
    """A TCP proxy to the server that can be cut or frozen."""

    def __init__(self, port):
        self.connections = 0
        self.cut_after = []  # For each connection in turn, the bytes that reach the client.
        self.refusals = 0  # connections to come that are closed at once
        self._thawed = asyncio.Event()
        self._thawed.set()
        self._port = port
        self._writers = []

    def cut(self):
        while self._writers:
            self._writers.pop().transport.abort()

    def kill(self, refusals=2**40):
        self.refusals = refusals
        self.cut()

    def freeze(self):
        """Connections are accepted and stay open, but nothing passes."""
        self._thawed.clear()

    def thaw(self):
        self._thawed.set()

    async def serve(self, reader, writer):
        self.connections += 1
        if self.refusals:
            self.refusals -= 1
            return writer.transport.abort()
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += [writer, to_server]
        allowed = self.cut_after.pop(0) if self.cut_after else 2**40
        await asyncio.gather(self._copy(reader, to_server, 2**40), self._copy(from_server, writer, allowed))

    async def _copy(self, reader, writer, allowed):
        with suppress(OSError):
            while allowed and (data := await reader.read(min(allowed, 2**16))):
                await self._thawed.wait()
                writer.write(data)
                await writer.drain()
                allowed -= len(data)
        writer.close()


@asynccontextmanager
async def linked(server):
    link = Link(server.port)
    async with await asyncio.start_server(link.serve, "127.0.0.1") as proxy:
        link.url = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        yield link
        link.cut()
        link.thaw()


@pytest.fixture
async def link(server):
    async with linked(server) as link:
        yield link


@pytest.fixture
async def hum_link(hum):
    async with linked(hum) as link:
        yield link
