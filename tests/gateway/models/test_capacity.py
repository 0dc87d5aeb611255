"""Slots, queues and sockets: their limits, and that nothing leaks."""

import random
import socket as sockets
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest
from support.serving import VOXTICK, running_server, wait_until
from websockets import ConnectionClosed, InvalidStatus

ENDLESS = '<break time="30s"/>' * 1000  # Silence costs Piper nothing, so a slot's turnover is quick.


@pytest.fixture(scope="module")
def running():
    limits = ["--max-queue", 2, "--queue-timeout", 3, "--max-contexts", 8, "--max-sockets", 210]
    timings = ["--flush-after-word", 60, "--reserve-for", 1, "--max-buffered", 1, "--send-timeout", 2]
    with running_server(
        "--slots", 4, *limits, *timings, "--max-queued-text", 20_000, command=VOXTICK
    ) as server:
        yield server


@pytest.fixture
def server(running):
    yield running
    running.wait_for(used=0)
    wait_until(lambda: running.status()["sockets"] == 0)


def occupy(socket, ids):
    for id in ids:
        socket.start("Wait ", id)


def test_full_slots_make_a_short_queue_and_then_overloaded(server):
    with server.native() as socket:
        occupy(socket, range(7))
        assert "queue is full" in socket.until("error", 6)[-1]["message"]
        assert (server.status()["slots"]["used"], server.status()["queued"]) == (4, 2)
        with pytest.raises(InvalidStatus, match="503"), server.native():
            pass
        socket.send("cancel", 0)
        socket.send("end", 4)
        socket.send("text", 4, text="")
        assert socket.until("done", 4).words == ["Wait"]
        socket.until("status", 5)
        occupy(socket, [7])
        assert (
            socket.until("error", 7)[-1].items()
            >= {"code": "overloaded", "message": "no free channels for 3 s"}.items()
        )


def test_a_context_keeps_its_slot_across_a_flush_if_it_has_more_to_say(server):
    with server.native() as socket:
        occupy(socket, range(6))
        socket.send("flush", 0)
        socket.send("text", 0, text="more ")
        socket.until("flushed", 0)
        assert server.status()["queued"] == 2


def test_the_limits_on_contexts_and_on_queued_text(server):
    with server.native() as socket:
        for id in range(9):
            socket.send("open", id)
        assert socket.until("error", 8)[-1]["code"] == "limit"
        socket.send("text", 0, text="word " * 5000)
        assert "20000 characters" in socket.until("error", 0)[-1]["message"]
        assert socket.speak("Room again.", "new").words == ["Room", "again."]


def test_idle_sockets_hold_no_slot_up_to_their_limit(server):
    with ExitStack() as stack:
        idle = [stack.enter_context(server.native()) for _ in range(209)]
        for socket in idle:
            socket.start(" ")
        idle[-1].sync()
        assert server.status()["slots"]["used"] == 0
        with server.native() as socket:
            assert socket.speak("Hello.").words == ["Hello."]
            with pytest.raises(InvalidStatus) as refusal, server.native():
                pass
            assert refusal.value.response.status_code == server.post(json={"text": "Hi"}).status_code == 503
            assert b"limit of 210" in refusal.value.response.body


def test_silent_moshi_clients_give_way(server):
    with ExitStack() as stack:
        for _ in range(4):
            silent = stack.enter_context(server.connect())
            silent.receive()
            silent.send(type="Text", text=" ")
        assert server.speak("Hello.").words == ["Hello."]


def test_a_client_that_stops_reading_pauses_only_its_own_slot_and_is_dropped(server):
    with server.native(options={"max_queue": 1}) as stuck:
        stuck.start(ENDLESS)
        server.wait_for(used=1)
        assert server.speak("Hello.").words == ["Hello."]
        wait_until(lambda: "stopped reading" in server.log)
        server.wait_for(used=0)
        with suppress(OSError):
            stuck.raw.socket.shutdown(sockets.SHUT_RDWR)
        with pytest.raises(ConnectionClosed):
            stuck.until("done")


def test_a_telephone_client_may_go_longer_between_reads(server):
    with server.native(options={"max_queue": 1}) as socket:
        socket.start(ENDLESS[:152], encoding="mulaw", sample_rate=8000)
        socket.send("end")
        time.sleep(4)  # twice the timeout
        assert len(socket.until("done").data) >= 240 * 8000


def test_a_thousand_random_opens_cancels_stalls_and_drops_leak_nothing(server):
    def client(seed):
        rng = random.Random(seed)
        with suppress(InvalidStatus), server.native() as socket:
            for id in range(5):
                settings = rng.choice([{}, {"encoding": "opus"}, {"sample_rate": 8000, "speed": 1.5}])
                socket.start(
                    rng.choice(["", "half a phrase ", '<break time="0.3s"/>', ENDLESS[:190]]), id, **settings
                )
                time.sleep(rng.choice([0, 0, 0.003, 0.02]))
                if action := rng.choice(["cancel", "cancel", "flush", "end", None]):
                    socket.send(action, id)
            if seed % 2:
                socket.raw.socket.shutdown(sockets.SHUT_RDWR)
                return 5
            socket.sync()
            for id in range(5):
                assert not {"done", "error"} & {message["type"] for message in socket.contexts[id][:-1]}
            return 5
        return 0

    def churn(opens):
        with ThreadPoolExecutor(2) as pool:
            while opens > 0:
                opens -= sum(pool.map(client, [next(seeds) for _ in range(10)]))
        server.wait_for(used=0)
        return [process.memory_info().rss / 2**20 for process in processes]

    seeds = iter(range(10**6))
    gateway = psutil.Process(server.process.pid)
    processes = [gateway, *gateway.children()]
    expected = server.speak("The same as ever.", seed=1).data
    with server.native() as socket:  # Piper keeps the most memory that it has needed at once.
        for id in range(4):
            socket.start(
                "This sentence is far longer than anything that the clients below will say. " * 2, id
            )
            socket.send("end", id)
        for id in range(4):
            socket.until("done", id)
    # Allocators settle in steps, whereas a leak grows in every round.
    megabytes = [churn(300), churn(1000)]
    while max(after - before for before, after in zip(*megabytes[-2:], strict=True)) > 2:
        assert len(megabytes) < 8, megabytes
        megabytes.append(churn(1000))
    assert server.speak("The same as ever.", seed=1).data == expected
