"""Who gets a slot, given the engine's estimate of its capacity. It and the converter are stand-ins."""

import asyncio
import re
from contextlib import nullcontext
from unittest import mock

import pytest
from support.serving import PATIENCE
from support.streams import gateway, in_a_loop

from voxtick.common.errors import RequestError, SetupError
from voxtick.engine.interface.capacity import Capacity
from voxtick.engine.interface.config import parse_config
from voxtick.engine.interface.messages import Load
from voxtick.engine.interface.slots import WordTime
from voxtick.engine.models.hum import HUM
from voxtick.engine.models.registry import FAMILIES
from voxtick.gateway.models import gateway_load, supervisor
from voxtick.gateway.models.engine_process import EngineStopped
from voxtick.gateway.session.gateway import Gateway
from voxtick.gateway.settings import Settings


@in_a_loop
async def test_live_streams_queue_past_the_capacity_and_a_rise_lets_them_in():
    async with gateway(slots=8, capacity=2, max_queue=2) as server:
        contexts = [await server.native() for _ in range(5)]
        assert server.running == [0, 1]
        assert [bool(each.stream.stream.error) for each in contexts] == [False] * 4 + [True]
        assert contexts[4].stream.stream.error.code == "overloaded"
        assert server.model.allocator.is_full
        await server.report(capacity=3)
        await server.report()
        assert server.running == [0, 1, 2]
        status = (await server.http.get("/v1/status")).json()
        assert (status["slots"], status["capacity"], status["queued"]) == ({"total": 8, "used": 3}, 3, 1)


@in_a_loop
async def test_a_fall_stops_no_stream_even_between_its_segments():
    async with gateway(slots=8, capacity=2) as server:
        first, second, _ = [await server.native() for _ in range(3)]
        first.flush()
        first.add_text("again ")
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
            assert (server.running, server.model.capacity) == ([0, 1, 2], 3)


@in_a_loop
async def test_a_moshi_client_is_refused_before_ready_or_never():
    async with gateway(slots=4, capacity=1, max_queue=0, queue_timeout=0) as server:
        first, second, _ = [server.moshi() for _ in range(3)]  # Silent ones take no capacity.
        first.add_text("Hello ")
        with pytest.raises(RequestError, match="no free channels"):
            server.moshi()
        second.add_text("Hello ")
        await asyncio.sleep(0.01)
        assert (server.running, second.stream.stream.error) == ([0], None)
        await server.report(capacity=4)
        assert server.running == [0, 1]
        server.moshi()
        with pytest.raises(RequestError, match="no free channels"):
            server.moshi()


@in_a_loop
async def test_a_moshi_client_keeps_the_slot_that_it_reserved_while_others_queue():
    async with gateway(slots=1) as server:
        reserved = server.moshi()
        await server.native()
        reserved.add_text("Hello ")
        assert server.running == [0]


@in_a_loop
async def test_a_stream_takes_capacity_in_proportion_to_its_speed():
    for speed, streams in [(0.5, 12), (1, 6), (1.5, 4), (2, 3)]:
        async with gateway(slots=16, capacity=6) as server:
            for _ in range(14):
                await server.native(speed=speed)
            assert [each.speed for each in server.engine.open.values()] == [speed] * streams


@in_a_loop
async def test_a_fast_stream_lowers_the_limit_for_all_and_is_not_overtaken():
    async with gateway(slots=16, capacity=Capacity(16, (8, 7, 6, 5, 4))) as server:
        first, _, _, fast, _ = [await server.native(speed=speed) for speed in (1, 1, 1, 2, 1)]
        assert server.running == [0, 1, 2]
        first.close()
        assert server.running == [1, 2, 3]
        fast.close()
        assert server.running == [1, 2, 4]


@in_a_loop
async def test_a_stream_that_is_too_fast_for_the_model_runs_alone():
    async with gateway(slots=4, capacity=Capacity(4, (2, 1.25, 0, 0, 0))) as server:
        await server.native(speed=2)
        await server.native()
        assert server.running == [0]


@in_a_loop
async def test_opus_waits_for_a_converter_with_time_and_holds_up_no_other_stream():
    async with gateway(slots=16, max_queue=2) as server:
        first = await server.native(encoding="opus")
        server.measure_first_conversion(cost=0.15)
        contexts = [await server.native(encoding="opus") for _ in range(5)]
        assert (server.running, contexts[-1].stream.stream.error.code) == ([0, 1, 2], "overloaded")
        assert server.state.conversions.load == pytest.approx(3 * 0.3 / 0.85, rel=0.01)
        await server.native()
        await server.native(encoding="opus", background=True)
        assert server.running == [0, 1, 2, 6, 7]
        server.measure_first_conversion(cost=0.11)
        await asyncio.sleep(0)
        assert server.running == [0, 1, 2, 3, 6, 7]
        first.close()
        await asyncio.sleep(0)
        assert server.running == [1, 2, 3, 4, 6, 7]


@in_a_loop
async def test_a_context_between_its_segments_leaves_the_converter_to_others():
    async with gateway(slots=4) as server:
        first = await server.native(encoding="opus")
        server.measure_first_conversion(cost=0.5)
        await server.native(encoding="opus")
        assert server.running == [0]
        first.flush()
        await server.report(words=[(0, WordTime(0, 0))], finished=[0])
        first.stream.stream.events.clear()
        await asyncio.sleep(0)
        assert server.running == [1]


@in_a_loop
async def test_a_gateway_that_lags_takes_no_more_streams_until_it_has_caught_up():
    late, fewest = 4 * gateway_load.MAX_LAG_SECONDS, gateway_load.FEWEST_STREAMS
    with mock.patch.object(gateway_load, "PROBE_SECONDS", 3600):
        for overload, busy_share, is_limited in [(False, 0.9, True), (True, 0.9, False), (False, 0.1, False)]:
            async with gateway(slots=64, overload=overload, max_queue=2) as server:
                load = server.state.load
                for _ in range(fewest + 4):
                    await server.native()
                load.record(60, 1)
                await server.native()
                assert len(server.running) == fewest + 5, "one stall is not a load"
                for lag in [0] * 10 + [late] * 20:
                    load.record(lag, busy_share)
                *_, last = [await server.native() for _ in range(3)]
                assert len(server.running) == fewest + (5 if is_limited else 8)
                assert (bool(last.stream.stream.error), server.model.allocator.is_full) == (is_limited,) * 2
                for _ in range(100):
                    load.record(0, busy_share)
                assert len(server.running) == fewest + (7 if is_limited else 8)


@in_a_loop
async def test_overload_ignores_the_converters_too():
    async with gateway(slots=4, overload=True) as server:
        await server.native(encoding="opus")
        server.measure_first_conversion(cost=0.5)
        await server.native(encoding="opus")
        assert server.running == [0, 1]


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
        assert (len(server.running), len(server.model.allocator.queue)) == (14, 2)
        assert (await server.http.post("/api/tts_streaming", json={"text": "Hello"})).status_code == 503
        server.moshi()
        await server.native()
        assert server.model.allocator.used == 16


@in_a_loop
async def test_the_status_and_the_gauge_tell_of_each_workers_own_path():
    async def told():
        (worker,) = (await server.http.get("/v1/status")).json()["workers"]
        (gauge,) = re.findall(
            r"^voxtick_worker_degraded.* (.+)", (await server.http.get("/metrics")).text, re.M
        )
        return worker["path"], worker["degraded"], float(gauge)

    async with gateway(slots=1) as server:
        for path, degraded, gauge in [("PyTorch", "no compiler", 1), ("C++ kernels", None, 0)]:
            server.engine.reports.put_nowait(EngineStopped("killed"))
            await server.engine.reports.join()
            assert await told() == (None, None, 0)
            server.engine.info = {"path": path, "degraded": degraded}
            await server.report()
            assert await told() == (path, degraded, gauge)


@in_a_loop
async def test_a_load_that_never_ends_is_given_up():
    state = Gateway(
        {"hum": [Load(HUM, None, parse_config({"hf_repo": "hum"}))]}, Settings(load_timeout=0.01), FAMILIES
    )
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
