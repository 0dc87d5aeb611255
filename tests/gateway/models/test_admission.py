"""Who gets a slot, given the engine's estimate of its capacity. The engine here is a stand-in."""

import asyncio
from contextlib import ExitStack, asynccontextmanager, nullcontext
from unittest import mock

import httpx
import pytest
from serving import PATIENCE

from voxtick.engine.config import parse_config
from voxtick.engine.messages import Close, Load, Open, Report
from voxtick.engine.slots import ModelInfo, Sampling
from voxtick.gateway import moshi_socket, native_wire, supervisor
from voxtick.gateway.app import create_app
from voxtick.gateway.native_context import Context
from voxtick.gateway.settings import Settings
from voxtick.gateway.state import Gateway
from voxtick.voices.errors import RequestError, SetupError
from voxtick.voices.formats import VoiceFormat


class Engine:
    pid = 0

    def __init__(self, slots):
        self.slots = slots
        self.open = {}
        self.opened = asyncio.Event()
        self.reports = asyncio.Queue()

    async def loaded(self):
        return ModelInfo("cpu", VoiceFormat("none"), self.slots)

    def send(self, *commands):
        for command in commands:
            if isinstance(command, Open):
                self.open[command.stream] = command
                self.opened.set()
                assert len(self.open) <= self.slots
            elif isinstance(command, Close):
                del self.open[command.stream]

    async def next_report(self):
        report = await self.reports.get()
        self.reports.task_done()
        return report, []


class Server:
    def __init__(self, state, engine, stack):
        self.state, self.dispatcher, self.engine, self.stack = state, state.models.default, engine, stack
        self.http = httpx.AsyncClient(
            transport=httpx.ASGITransport(create_app(state)), base_url="http://test"
        )

    async def report(self, **fields):
        self.engine.reports.put_nowait(Report(0, **fields))
        await self.engine.reports.join()

    async def native(self, **fields):
        context = Context(self.state, native_wire.Open(**fields))
        self.stack.callback(context.close)
        await context.channel.add_text("Hello ")
        return context

    def moshi(self):
        text = Settings().text_options()
        return self.stack.enter_context(
            self.dispatcher.open([None], Sampling(), text, moshi_socket.ADMISSION)
        )

    @property
    def running(self):
        """Streams are numbered in the order of their opening."""
        return sorted(self.engine.open)


@asynccontextmanager
async def gateway(slots, capacity=None, **settings):
    state = Gateway({"hum": [Load(None, parse_config({"hf_repo": "hum"}))]}, Settings(**settings))
    with ExitStack() as stack, mock.patch.object(supervisor, "start_engine") as start:
        start.return_value = nullcontext(engine := Engine(slots))
        await state.load_first_models()
        await (server := Server(state, engine, stack)).report(capacity=capacity)
        yield server
    dispatcher = server.dispatcher
    assert (dispatcher.used, dispatcher.queued, server.running, dispatcher.is_serving) == (0, 0, [], True)


def in_a_loop(test):
    return lambda: asyncio.run(test())


@in_a_loop
async def test_live_streams_queue_past_the_capacity_and_a_rise_lets_them_in():
    async with gateway(slots=8, capacity=2, max_queue=2) as server:
        contexts = [await server.native() for _ in range(5)]
        assert server.running == [0, 1]
        assert [bool(each.channel.stream.error) for each in contexts] == [False] * 4 + [True]
        assert contexts[4].channel.stream.error.code == "overloaded"
        assert server.dispatcher.is_full
        await server.report(capacity=3)
        await server.report()
        assert server.running == [0, 1, 2]
        status = (await server.http.get("/v1/status")).json()
        assert (status["slots"], status["capacity"], status["queued"]) == ({"total": 8, "used": 3}, 3, 1)


@in_a_loop
async def test_a_fall_stops_no_stream_even_between_its_segments():
    async with gateway(slots=8, capacity=2) as server:
        first, second, _ = [await server.native() for _ in range(3)]
        first.channel.flush(confirm=True)
        await first.channel.add_text("again ")
        del server.engine.open[0]
        await server.report(capacity=1, finished=[0])
        assert server.running == [0, 1]
        second.close()
        assert server.running == [0]
        first.close()
        assert server.running == [2]


@in_a_loop
async def test_the_slots_are_the_limit_with_no_estimate_a_higher_one_or_overload():
    for capacity, overload in [(None, False), (100, False), (1, True)]:
        async with gateway(3, capacity, overload=overload) as server:
            for _ in range(4):
                await server.native()
            assert (server.running, server.dispatcher.capacity) == ([0, 1, 2], 3)


@in_a_loop
async def test_a_moshi_client_is_refused_before_ready_or_never():
    async with gateway(slots=4, capacity=1, max_queue=0, queue_timeout=0) as server:
        first, second, _ = [server.moshi() for _ in range(3)]  # Silent ones take no capacity.
        await first.add_text("Hello ")
        with pytest.raises(RequestError, match="no free channels"):
            server.moshi()
        await second.add_text("Hello ")
        await asyncio.sleep(0.01)
        assert (server.running, second.stream.error) == ([0], None)
        await server.report(capacity=4)
        assert server.running == [0, 1]
        server.moshi()
        with pytest.raises(RequestError, match="no free channels"):
            server.moshi()


@in_a_loop
async def test_background_streams_take_slots_but_no_capacity_and_queue_behind_live_ones():
    async with gateway(slots=2, capacity=1, max_queue=1) as server:
        first, second, _ = [await server.native(background=True) for _ in range(3)]
        await server.native()
        assert server.running == [0, 1]
        first.close()
        assert server.running == [1, 3]
        second.close()
        assert {id: open.background for id, open in server.engine.open.items()} == {2: True, 3: False}


@in_a_loop
async def test_background_streams_leave_a_slot_for_a_live_one_that_waits_for_capacity():
    async with gateway(slots=3, capacity=1) as server:
        for background in (False, False, True, True):
            await server.native(background=background)
        assert server.running == [0, 2]
        await server.report(capacity=2)
        assert server.running == [0, 1, 2]


@in_a_loop
async def test_background_streams_leave_an_eighth_of_the_slots_and_a_full_queue_refuses_a_post():
    async with gateway(slots=16, max_queue=2) as server:
        for _ in range(16):
            await server.native(background=True)
        assert (len(server.running), server.dispatcher.queued) == (14, 2)
        assert (await server.http.post("/api/tts_streaming", json={"text": "Hello"})).status_code == 503
        server.moshi()
        await server.native()
        assert server.dispatcher.used == 16


@in_a_loop
async def test_a_load_that_never_ends_is_given_up():
    state = Gateway({"hum": [Load(None, parse_config({"hf_repo": "hum"}))]}, Settings(load_timeout=0.01))
    stuck = mock.Mock(loaded=asyncio.Event().wait)
    with (
        mock.patch.object(supervisor, "start_engine", return_value=nullcontext(stuck)),
        pytest.raises(SetupError, match="--load-timeout"),
    ):
        await state.load_first_models()


@in_a_loop
async def test_a_posted_text_is_a_background_stream():
    async with gateway(slots=2, capacity=1) as server:
        await server.native()
        posting = asyncio.create_task(server.http.post("/api/tts_streaming", json={"text": "Hello"}))
        server.engine.opened.clear()
        await asyncio.wait_for(server.engine.opened.wait(), PATIENCE)
        assert server.engine.open[1].background
        await server.report(finished=[1])
        assert (await posting).status_code == 200
