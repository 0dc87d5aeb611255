"""`make soak`: ten minutes of every kind of call and abuse, with each process's memory by the minute."""

import itertools
import math
import multiprocessing
import random
import socket as sockets
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
import pytest
from support.serving import ADMIN, KEY, running_server

from voxtick.bench.isolation.abuses import ABUSES, Target
from voxtick.bench.isolation.run import run_abuse
from voxtick.common.event_loop import raise_file_limit

MINUTES, CALLERS = 10, 8
FLAT_MB = 5  # over the second half


def call(server, rng):
    text = " ".join(rng.choices(["Hello", "there.", "$4.75", "**now**", "café,"], k=rng.randint(1, 12)))
    model, kind = rng.choice(["default", "hum", "hum", "hum", "hum", "speech"]), rng.randrange(5)
    if kind == 0:
        assert server.say(text, paced=False).close_code == 1000
    elif kind == 1:
        body = {"model": model, "input": text, "response_format": rng.choice(["mp3", "aac", "flac", "opus"])}
        assert server.http("POST", "/v1/audio/speech", json=body).status_code == 200
    elif kind == 2:
        assert server.invoke(model, text=text, max_new_tokens=rng.choice([0, 3])).status_code == 200
        assert server.code("/metrics") == 200
    else:
        with server.native() as socket:
            options = rng.choice(
                [{}, {"encoding": "opus"}, {"encoding": "mulaw", "sample_rate": 8000, "speed": 1.2}]
            )
            socket.start(f"{text} ", model=model, language="en", **options)
            socket.send("flush")
            socket.until("audio")
            if ending := rng.choice(["end", "cancel", None]):
                socket.send(ending)
                socket.until("done")
            else:
                socket.raw.socket.shutdown(sockets.SHUT_RDWR)


def least_megabytes(gateway):
    """Of each process, over a minute. What is being worked on comes and goes, and the lulls are short."""
    least, ends_at = dict.fromkeys((gateway, *gateway.children()), math.inf), time.monotonic() + 60
    while time.monotonic() < ends_at:
        time.sleep(0.02)
        for each in least:
            least[each] = min(least[each], each.memory_info().rss / 2**20)
    return list(least.values())


@pytest.mark.soak
@pytest.mark.timeout(60 * (MINUTES + 5))
def test_memory_is_flat(checkpoint, codec_file):
    raise_file_limit()
    codec = codec_file("nano-0.6kbps-12.5fps")
    options = ["--model", checkpoint, "--slots", 16, "--admin-key", ADMIN, "--model-root", codec.parent]
    # The callers offer more than a CPU carries, and each call has to run for its leaks to show.
    with running_server(*options, overload=True, own_children=True) as server:
        for name, source in {"hum": "hum", "speech": "piper", "codec": str(codec)}.items():
            assert server.load(name, source=source).status_code == 200
        gateway, ends_at = psutil.Process(server.process.pid), time.monotonic() + 60 * MINUTES

        def keep_calling(seed):
            rng = random.Random(seed)
            for count in itertools.count():
                if time.monotonic() > ends_at:
                    return count
                call(server, rng)

        def keep_abusing():
            for count, name in enumerate(itertools.cycle(ABUSES)):
                if time.monotonic() > ends_at:
                    return count
                abuser.submit(run_abuse, name, Target(server.port, KEY, ABUSES[name].model, 1)).result()

        with (
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as abuser,
            ThreadPoolExecutor(CALLERS + 1) as pool,
        ):
            abuses = pool.submit(keep_abusing)
            calls, megabytes = pool.map(keep_calling, range(CALLERS)), []
            for minute in range(1, MINUTES + 1):
                megabytes.append(least_megabytes(gateway))
                print(f"minute {minute}, MB of the gateway and its children:", *map(round, megabytes[-1]))
            print(sum(calls), "calls and", abuses.result(), "abuses")
        server.wait_for(used=0)
        assert not any(worker["restarts"] for worker in server.status()["workers"])
        for half, last in zip(megabytes[MINUTES // 2 - 1], megabytes[-1], strict=True):
            assert last - half < FLAT_MB
