"""The gateway's ways of sending cheaply: gathered writes, movable timers, and a pool of converters."""

import asyncio
import os
import time

import numpy as np
import psutil
import pytest
from listening import decode
from serving import wait_until

from voxtick.gateway.audio import to_s16le
from voxtick.gateway.conversion import Converter
from voxtick.gateway.conversion_pool import STREAMS_PER_PROCESS, ConversionPool
from voxtick.gateway.deadline import Deadline


def converters_of(pid):
    children = psutil.Process(pid).children()
    return [
        child
        for child in children
        if child.status() != "zombie" and "conversion_worker" in " ".join(child.cmdline())
    ]


def test_samples_are_rounded_and_clipped():
    for samples, expected in [([0.5, -1], [16384, -32767]), ([0, 1.5], [0, 32767]), ([-2, 0], [-32767, 0])]:
        assert list(np.frombuffer(to_s16le(np.array(samples, np.float32)), "<i2")) == expected


@pytest.mark.parametrize("wire", ["msgpack", "json"])
def test_messages_of_every_size_of_header_arrive_whole(hum_server, wire):
    with hum_server.native(wire=wire) as socket:
        for length in range(1, 100):  # Their `done` messages pass 125 bytes.
            socket.speak("", "c" * (length + 40))
        socket.start(("🙂" * 1900 + " ") * 10 + "Hi ", "long")
        socket.until("status", "long")
        socket.send("cancel", "long")
        assert len(socket.until("done", "long")[-1]["heard"].encode()) > 2**16


def test_a_deadline_can_be_put_off_brought_forward_and_cleared():
    async def main():
        loop, reached = asyncio.get_running_loop(), {}
        for name, moves in {"later": (0.01, 0.1), "sooner": (600, 0.01), "cleared": (0.01, None)}.items():
            deadline = Deadline(lambda name=name: reached.update({name: loop.time()}))
            for seconds in moves:
                deadline.set(seconds) if seconds else deadline.clear()
        await asyncio.sleep(0.15)
        await asyncio.sleep(0.01)  # If the first was late, "later" has only now been set again.
        return reached

    began = time.monotonic()
    reached = asyncio.run(main())
    assert reached.keys() == {"later", "sooner"}
    assert reached["later"] - began >= 0.099


def test_the_pool_grows_with_its_streams_and_keeps_the_same_time_as_a_converter_in_place():
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, (6, 1920)).astype(np.float32)
    frames = [(pcm, index in (2, 5), index == 5) for index, pcm in enumerate(noise)]
    alone = Converter("mulaw", 8000, 1.5)
    expected = [(alone.convert(*frame), alone.seconds, alone.time(0.3)) for frame in frames]

    async def convert(pool):
        with pool.open("mulaw", 8000, 1.5) as conversion:
            clock = conversion.converter
            return [(data, clock.seconds, clock.time(0.3)) for data in await conversion.convert(frames)]

    async def main():
        pool = ConversionPool(patience=60)
        results = await asyncio.gather(*(convert(pool) for _ in range(STREAMS_PER_PROCESS + 1)))
        return results, len(converters_of(os.getpid()))

    results, processes = asyncio.run(main())
    assert results == [expected] * (STREAMS_PER_PROCESS + 1)
    assert processes == min(2, len(psutil.Process().cpu_affinity()))
    assert not converters_of(os.getpid())


def test_a_converter_that_hangs_or_dies_touches_only_its_own_streams(hum_server):
    hum_server.speak("Hello.", encoding="opus")
    with hum_server.native() as socket:
        for process in (processes := converters_of(hum_server.process.pid)):
            process.suspend()
        try:
            socket.start("Hello ", "stuck", encoding="opus")
            assert socket.speak("Not held up.").words == ["Not", "held", "up."]
            assert not socket.contexts["stuck"].data
        finally:
            for process in processes:
                process.kill()
        assert socket.until("error", "stuck")[-1]["code"] == "engine_failed"
        wait_until(lambda: not any(process.is_running() for process in processes))
        assert np.std(decode(socket.speak("Hello.", encoding="opus").data)) > 0.01
