"""The processes that run slow converters."""

import asyncio
import os
from contextlib import closing

import numpy as np
import psutil
from support.listening import decode
from support.serving import wait_until

from voxtick.gateway.audio.converter import Converter, Frames
from voxtick.gateway.audio.format import AudioFormat
from voxtick.gateway.audio.pool import STREAMS_PER_PROCESS, ConversionPool


def converters_of(pid):
    children = psutil.Process(pid).children()
    return [
        child
        for child in children
        if child.status() != "zombie" and "gateway.audio.worker" in " ".join(child.cmdline())
    ]


def test_the_pool_grows_with_its_streams_and_keeps_the_same_time_as_a_converter_in_place():
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, (6, 1920)).astype(np.float32)
    batches = [Frames(list(noise[:3]), True), Frames([noise[3]]), Frames(list(noise[4:]), True, True)]
    format = AudioFormat("mulaw", 8000, 1.5)
    expected = list(map(Converter(format).convert_all, batches))

    async def convert(pool):
        with closing(pool.open(format)) as conversion:
            return [await conversion.convert(frames, due=0) for frames in batches]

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
