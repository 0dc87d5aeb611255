"""Clients that go quiet or stop reading, and a server that is starting."""

import random
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import pytest
from support.listening import decode
from support.oracle import Oracle
from support.serving import (
    PATIENCE,
    TWO_CODEBOOKS,
    VOXTICK,
    environment,
    free_port,
    running_server,
    wait_until,
)
from websockets import ConnectionClosed


@pytest.fixture(scope="module")
def checkpoint(make_checkpoint):
    return make_checkpoint(**TWO_CODEBOOKS)


@pytest.fixture(scope="module")
def impatient(checkpoint):
    timings = ["--reserve-for", 0.3, "--flush-after-sentence", 0.1, "--flush-after-word", 0.3]
    limits = ["--max-buffered", 1, "--send-timeout", 1, "--fade", 0]
    with running_server("--model", checkpoint, "--slots", 1, "--temperature", 0, *timings, *limits) as server:
        yield server


@pytest.fixture
def server(impatient):
    yield impatient
    impatient.wait_for(used=0)


def test_a_silent_client_loses_its_reservation_and_later_waits_its_turn(server):
    with server.connect(paced=False) as silent:
        assert silent.receive() == {"type": "Ready"}
        server.wait_for(used=0)
        with server.connect() as talker:
            talker.socket.send("word " * 1000)
            talker.receive_until(type="Audio")
            silent.say("Still here.")
            server.wait_for(used=1, queued=1)
        reply = silent.finish()
    assert (reply.words, reply.close_code) == (["Still", "here."], 1000)


def test_a_stalled_text_is_flushed_and_goes_on_as_a_new_segment_on_the_same_clock(server, checkpoint):
    oracle, texts = Oracle(checkpoint), ["Let me check that.", "It is", "on time"]
    scripts = [oracle.tts.prepare_script([text], padding_between=1) for text in texts]
    segments = oracle.generate(scripts, [oracle.attributes("default.wav")] * 3)
    with server.connect(paced=False) as client:
        for text in texts:
            client.socket.send(text)
            client.receive_until(text=text.split()[-1])
            server.wait_for(used=0)
        client.send(type="Eos")
        reply = client.finish()
    np.testing.assert_allclose(
        reply.pcm, np.concatenate([np.ravel(each.pcm) for each in segments]), atol=1e-4
    )
    offsets = np.cumsum([0] + [len(each.pcm) for each in segments])
    steps = [
        offset + step for offset, each in zip(offsets, segments, strict=False) for step in each.entry_steps
    ]
    assert [word["start_s"] for word in reply.of_type("Text")] == pytest.approx(np.array(steps) / 12.5)


def test_paced_audio_never_leads_by_more_than_the_limit_while_text_remains(server):
    with server.connect() as client:
        began = time.monotonic()  # before the first frame, so a slow machine only lowers the lead
        client.socket.send("word " * 1000)
        for frames in range(1, 26):
            client.receive_until(type="Audio")
            assert frames * 0.08 - (time.monotonic() - began) <= 0.32


def test_a_client_that_stops_reading_is_dropped(server):
    raw = socket.socket()
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    raw.connect(("127.0.0.1", server.port))
    with server.connect(paced=False, options={"sock": raw, "max_queue": 1}) as client:
        client.socket.send("word " * 30_000)
        client.receive_until(type="Audio")
        wait_until(lambda: "stopped reading" in server.log)
        server.wait_for(used=0)
        assert server.say("Next.").close_code == 1000
        with suppress(OSError):
            raw.shutdown(socket.SHUT_RDWR)
        client.finish()


def test_an_idle_socket_is_closed_but_not_one_that_is_listening():
    with (
        running_server("--model", "hum", "--idle-timeout", 0.5) as server,
        server.connect() as idle,
        server.connect() as busy,
    ):
        busy.socket.send("This takes a few seconds to play, at the pace of real time. And")
        assert "no message came" in idle.finish().messages[-1]["message"]
        assert busy.finish().words[-1] == "And"


def test_clients_that_stall_and_vanish_at_random_leak_no_slot_and_no_audio(checkpoint):
    def client(seed):
        rng = random.Random(seed)
        with server.connect(paced=False) as caller, suppress(ConnectionClosed):
            for _ in range(rng.randrange(4)):
                caller.say(rng.choice(["One two three.", "four", "( )"]), end=False)
                time.sleep(rng.choice([0, 0.01, 0.2]))
            if seed % 3 == 0:
                with suppress(OSError):  # A full server has closed it already.
                    caller.socket.socket.shutdown(socket.SHUT_RDWR)
            elif seed % 3 == 1:
                caller.send(type="Eos")
                assert caller.finish().close_code in (1000, 1013)

    timings = ["--reserve-for", 0.01, "--flush-after-sentence", 0.01, "--flush-after-word", 0.05]
    options = ["--model", checkpoint, "--slots", 3, "--temperature", 0, *timings]
    # The clients have to share ticks with the request, and a busy machine would turn most of them away.
    with running_server(*options, overload=True) as server:
        before = server.post(json={"text": "The same as ever."}).content
        with ThreadPoolExecutor(5) as pool:
            during = pool.submit(server.post, json={"text": "The same as ever."})
            list(pool.map(client, range(120)))
        server.wait_for(used=0)
        np.testing.assert_allclose(decode(during.result().content), decode(before), atol=1e-4)
        assert server.post(json={"text": "The same as ever."}).content == before


def test_an_oversized_frame_closes_only_its_socket(server):
    with server.connect() as client:
        client.socket.send(b"x" * 3_000_000)
        assert client.finish().messages[-1]["code"] == "limit"
    with server.connect() as client:
        client.socket.send("word " * 100)
        with suppress(ConnectionClosed):
            client.socket.send(b"x" * 9_000_000)
        assert client.finish().close_code in (1009, 1006)  # A reset can overtake the close frame.
    server.wait_for(used=0)
    assert server.say("Next.").close_code == 1000


def test_the_server_is_not_ready_while_the_model_loads():
    def is_listening():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        port = free_port()
        env = environment(
            HF_ENDPOINT=f"http://127.0.0.1:{silent_hub.getsockname()[1]}", HF_HUB_ETAG_TIMEOUT="99"
        )
        process = subprocess.Popen(
            [*VOXTICK, "serve", "--model", "owner/model", "--port", str(port)], env=env
        )
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE) as http:
                wait_until(is_listening)
                assert http.get("/readyz").status_code == http.get("/api/build_info").status_code == 503
                assert http.post("/api/tts_streaming", json={"text": "Hi"}).json()["statusCode"] == 503
                assert http.get("/healthz").status_code == 200
                assert [worker["state"] for worker in http.get("/v1/status").json()["workers"]] == ["loading"]
        finally:
            process.terminate()
        assert process.wait(60) == 0
