"""The gateway in this process, with no model behind it: one stream, or all of it over a stand-in engine."""

import asyncio
from contextlib import ExitStack, asynccontextmanager, nullcontext
from unittest import mock

import httpx
import numpy as np

from voxtick.common.turns import finish
from voxtick.engine.interface.capacity import SPEEDS, Capacity
from voxtick.engine.interface.config import parse_config
from voxtick.engine.interface.messages import FreeSlot, Load, OpenSlot, Report
from voxtick.engine.interface.slots import FRAME_SAMPLES, FRAME_SECONDS, MAX_SLOTS, ModelInfo, Sampling
from voxtick.engine.models.hum import HUM
from voxtick.engine.models.registry import FAMILIES
from voxtick.gateway.api.moshi import socket as moshi_socket
from voxtick.gateway.api.native import wire as native_wire
from voxtick.gateway.api.native.translation import stream_request
from voxtick.gateway.api.registry import DIALECTS
from voxtick.gateway.audio.costs import Spent
from voxtick.gateway.audio.process import ConversionProcess
from voxtick.gateway.audio.tick_audio import TickAudio
from voxtick.gateway.models import supervisor
from voxtick.gateway.models.admission import Admission
from voxtick.gateway.models.meter import Meter
from voxtick.gateway.models.metrics import ModelMetrics
from voxtick.gateway.models.open_stream import OpenStream
from voxtick.gateway.session.gateway import Gateway
from voxtick.gateway.session.request import StreamRequest
from voxtick.gateway.session.session import Session
from voxtick.gateway.settings import Settings
from voxtick.gateway.streams.caller import Caller, Shared
from voxtick.gateway.streams.stream import Stream
from voxtick.gateway.web.app import create_app
from voxtick.voices.formats import NoVoices

SILENCE = TickAudio(np.zeros((1, FRAME_SAMPLES), np.float32))


def new_stream(caller=None, **changes):
    settings = Settings(**changes)
    stream = Stream(0, Sampling(), settings.text_options(), settings, caller or Caller(Shared(settings)))
    stream.voices = ("any",)
    return stream


def open_stream(live=True, speed=1):
    """It is in a slot, and its text has ended."""
    core = new_stream(max_buffered=10_000)
    finish(core.text.add_text("Hi"))
    finish(core.text.end())
    core.begin_segment()
    core.take_commands()
    meter = Meter(ModelMetrics("test"), live, False, {}, FRAME_SECONDS)
    return OpenStream(core, Admission(), speed, mock.Mock(), meter, lambda stream: None)


class Engine:
    pid = 0

    def __init__(self, slots, **info):
        self.slots, self.info = slots, info
        self.open = {}
        self.opened = asyncio.Event()
        self.reports = asyncio.Queue()

    async def loaded(self):
        return ModelInfo("cpu", NoVoices(), self.slots, **self.info)

    def send(self, *commands):
        for command in commands:
            if isinstance(command, OpenSlot):
                self.open[command.stream] = command
                self.opened.set()
                assert len(self.open) <= self.slots
            elif isinstance(command, FreeSlot):
                del self.open[command.stream]

    async def next_report(self):
        report = await self.reports.get()
        self.reports.task_done()
        if isinstance(report, Exception):
            raise report
        return report, []


class Server:
    def __init__(self, state, engine, stack):
        self.state, self.model, self.engine, self.stack = state, state.models.default, engine, stack
        self.http = httpx.AsyncClient(
            transport=httpx.ASGITransport(create_app(state, DIALECTS)), base_url="http://test"
        )

    async def report(self, capacity=None, **fields):
        """A number is the capacity at any speed."""
        if isinstance(capacity, int):
            capacity = Capacity(MAX_SLOTS, (capacity,) * len(SPEEDS))
        self.engine.reports.put_nowait(Report(0, capacity=capacity, **fields))
        await self.engine.reports.join()

    def caller(self):
        return Caller(self.state.shared)

    async def native(self, text="Hello ", caller=None, **fields):
        request = finish(stream_request(self.state, native_wire.Open(**fields)))
        context = Session(self.state, caller or self.caller(), request)
        self.stack.callback(context.close)
        context.add_text(text)
        return context

    def moshi(self):
        text = Settings().text_options()
        session = Session(self.state, self.caller(), StreamRequest(self.model, text, moshi_socket.ADMISSION))
        self.stack.callback(session.close)
        return session

    def measure_first_conversion(self, cost):
        """With one core, a converter is planned to get half of it."""
        self.state.conversions._on_spent(0, Spent(cost * 1000, cost * 1000, 1000))
        self.state.conversions.review()

    @property
    def running(self):
        """Streams are numbered in the order of their opening."""
        return sorted(self.engine.open)


@asynccontextmanager
async def gateway(slots, capacity=None, **settings):
    with (
        mock.patch("os.sched_getaffinity", return_value={0}, create=True),
        mock.patch("os.cpu_count", lambda: 1),
    ):
        state = Gateway(
            {"hum": [Load(HUM, None, parse_config({"hf_repo": "hum"}))]}, Settings(**settings), FAMILIES
        )
    with (
        mock.patch("voxtick.common.turns.monotonic", lambda: 1.0),  # Input is then taken at once.
        mock.patch.object(ConversionProcess, "_run", mock.AsyncMock()),
        mock.patch.object(supervisor, "start_engine") as start,
        ExitStack() as stack,
    ):
        start.return_value = nullcontext(engine := Engine(slots))
        await state.load_first_models()
        await (server := Server(state, engine, stack)).report(capacity=capacity)
        yield server
    allocator = server.model.allocator
    assert (allocator.used, len(allocator.queue), state.load.running, server.running) == (0, 0, 0, [])
    assert server.model.is_serving
    await state.models.close()


def in_a_loop(test):
    return lambda: asyncio.run(test())
