"""Workers that die or hang, and servers that are stopped."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest
from support.callers import calling
from support.serving import HTTP, KEY, VOXTICK, has_ended, running_server, wait_until
from websockets import ConnectionClosed, InvalidStatus

pytestmark = pytest.mark.slow

# A stream whose text is open then keeps its slot.
HUM = ["--model", "hum", "--flush-after-word", 600, "--flush-after-sentence", 600]
KILLS = pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=lambda how: how.name)


def worker_pid(server, index=0):
    return server.status()["workers"][index]["pid"]


def play(socket, context):
    socket.start("Hello there ", context)
    socket.until("status", context)


def close_code(socket):
    with pytest.raises(ConnectionClosed):
        while True:
            socket.receive()
    return socket.raw.close_code


@KILLS
def test_playing_streams_fail_waiting_ones_are_served_and_sockets_stay_open(how):
    with (
        running_server(*HUM, "--slots", 2, "--tick-timeout", 2) as server,
        server.native() as socket,
        server.connect(paced=False) as moshi,
        ThreadPoolExecutor() as pool,
    ):
        play(socket, "playing")
        moshi.say("Hello there", end=False)
        moshi.receive_until(type="Audio")
        socket.start("I can wait.", "waiting")
        socket.send("end", "waiting")
        posted = pool.submit(server.invoke, "hum", text="So can I.")
        server.wait_for(used=2, queued=2)
        os.kill(pid := worker_pid(server), how)

        error = socket.until("error", "playing")[-1]
        assert error["code"] == "engine_failed"
        assert ("hung" if how == signal.SIGSTOP else "killed by signal 9") in error["message"]
        assert (moshi.finish().messages[-1]["code"], moshi.reply.close_code) == ("engine_failed", 1011)
        assert socket.until("done", "waiting").words == ["I", "can", "wait."]
        assert len(posted.result().content) == 44 + 2 * 13 * 1920
        assert socket.speak("Again.", "playing again").words == ["Again."]
        assert has_ended(pid) and server.code("/readyz") == server.code("/healthz") == 200
        assert server.metric("voxtick_worker_restarts_total") == 1
        assert server.metric("voxtick_streams_ended_total", reason="engine_failed") == 2


@KILLS
def test_under_load_every_caller_gets_all_its_audio_or_an_error_and_service_returns(how):
    with running_server(*HUM, "--slots", 4, "--tick-timeout", 2) as server:
        with calling(server) as outcomes:
            for restarts in (1, 2):
                outcomes.wait_for_more()
                os.kill(worker_pid(server), how)
                wait_until(lambda restarts=restarts: server.log.count("worker is back") == restarts)
            outcomes.wait_for_more()
        print(outcomes.tally)
        # An HTTP response that has begun can only be left unfinished.
        assert set(outcomes) <= {"whole", "engine_failed", "overloaded", 503, "cut openai"}
        server.wait_for(used=0)


def test_a_stream_that_a_hung_worker_never_voiced_is_served_by_the_next():
    with running_server(*HUM, "--tick-timeout", 2) as server, server.native() as socket:
        expected = socket.speak("Not lost.")
        os.kill(worker_pid(server), signal.SIGSTOP)
        # A `status` comes only if the engine happens to run out of words before the end arrives.
        got, expected = (
            [each for each in reply if each["type"] != "status"]
            for reply in (socket.speak("Not lost."), expected)
        )
        assert got == expected


def test_failed_restarts_back_off_and_streams_wait_for_so_long(tmp_path):
    saboteur = tmp_path / "sitecustomize.py"
    limits = ["--restart-wait", 1, "--queue-timeout", 0.1]
    with running_server(*HUM, *limits, PYTHONPATH=str(tmp_path)) as server, server.native() as socket:
        saboteur.write_text("import os; os._exit(3)")  # Now no worker can start.
        os.kill(worker_pid(server), signal.SIGKILL)
        wait_until(lambda: server.code("/healthz") == 503)
        assert server.code("/readyz") == server.code("/api/build_info") == 503
        assert server.status()["workers"][0]["state"] == "restarting"
        for connect in (server.native, server.connect):
            with pytest.raises(InvalidStatus, match="503"), connect():
                pass
        socket.start("Anyone there? ")
        assert "has not come back in 1 s" in socket.until("error")[-1]["message"]
        wait_until(lambda: server.log.count("restart_in_s") >= 3)
        assert re.findall(r"restart_in_s=(\S+)", server.log)[:3] == ["0.25", "0.5", "1.0"]
        saboteur.unlink()
        wait_until(lambda: server.code("/readyz") == 200)
        assert socket.speak("Back.", "later").words == ["Back."]


def test_a_hung_converter_fails_its_streams_and_is_replaced():
    with running_server(*HUM, "--tick-timeout", 2, own_children=True) as server, server.native() as socket:
        socket.speak("Hi.", encoding="opus")
        children = psutil.Process(server.process.pid).children()
        (converter,) = [child for child in children if child.pid != worker_pid(server)]
        converter.suspend()
        socket.start("Hello ", encoding="opus")
        assert socket.until("error")[-1]["code"] == "engine_failed"
        assert socket.speak("Hi.", "next", encoding="opus").data and has_ended(converter.pid)


def test_a_drain_waits_for_audio_that_is_made_but_not_yet_read():
    """Some of these lengths end in the server's own buffer, whatever the size of the kernel's."""
    with running_server(*HUM, "--slots", 16, "--drain-timeout", 600) as server, ExitStack() as stack:
        counts = range(10, 34, 3)
        responses = [
            stack.enter_context(
                HTTP.stream(
                    "POST", f"{server.url}/api/tts_streaming?auth_id={KEY}", json={"text": "a " * count}
                )
            )
            for count in counts
        ]
        server.wait_for(used=0)
        server.process.terminate()
        for count, response in reversed(list(zip(counts, responses, strict=True))):
            time.sleep(0.5)
            assert len(response.read()) == 44 + 2 * 1920 * (4 * count + 1)
        assert server.process.wait(60) == 0


def test_a_drain_waits_for_a_websocket_that_is_still_being_read():
    slow = {"max_queue": 1, "ping_interval": 0.5, "ping_timeout": None}
    with running_server(*HUM, "--drain-timeout", 600) as server, server.native(options=slow) as socket:
        socket.start("a " * 60, encoding="mulaw", sample_rate=8000)
        socket.send("end")
        wait_until(lambda: "stream ended" in server.log)
        server.process.terminate()
        time.sleep(13)  # longer than uvicorn waits on its own
        assert server.process.poll() is None
        assert socket.until("done").words == ["a"] * 60
        assert close_code(socket) == 1012 and server.process.wait(60) == 0


def test_streams_are_placed_by_load_and_one_workers_death_leaves_the_other_serving():
    with running_server(*HUM, "--device", "cpu,cpu", "--slots", 3) as server, server.native() as socket:

        def used():
            return [worker["slots"]["used"] for worker in server.status()["workers"]]

        for context in range(4):
            play(socket, context)
        assert used() == [2, 2] and server.status()["slots"] == {"total": 6, "used": 4}
        for context in (1, 3):
            socket.send("cancel", context)
        for context in (4, 5):
            play(socket, context)
        assert used() == [2, 2]

        os.kill(worker_pid(server), signal.SIGKILL)
        assert {socket.until("error", context)[-1]["code"] for context in (0, 2)} == {"engine_failed"}
        assert server.code("/readyz") == 200 and socket.speak("Fine.").words == ["Fine."]
        for context in (4, 5):
            socket.send("end", context)
            assert socket.until("done", context).words == ["Hello", "there"]
        wait_until(lambda: server.status()["slots"] == {"total": 6, "used": 0})


def test_sigterm_fails_readiness_lets_streams_finish_and_exits_with_0():
    with (
        running_server(*HUM, "--drain-timeout", 600, command=VOXTICK) as server,
        server.native() as socket,
        server.native() as unused,
        server.connect() as moshi,
    ):
        play(socket, "c")
        moshi.say("Hello there", end=False)
        moshi.receive_until(type="Audio")
        processes = [gateway := psutil.Process(server.process.pid), *gateway.children()]
        wait_until(lambda: server.speak("Hi.", encoding="opus"))  # So every child has started.
        for process in processes:  # as systemd does
            process.terminate()
        wait_until(lambda: server.code("/readyz") == 503)
        assert server.code("/healthz") == 200
        assert server.post(json={"text": "Hi"}).json()["message"] == "the server is shutting down"
        with pytest.raises(InvalidStatus, match="503"), server.connect():
            pass
        assert close_code(unused) == 1012

        socket.send("text", text="again.")
        socket.send("end")
        assert socket.until("done").words == ["Hello", "there", "again."]
        assert close_code(socket) == 1012
        assert server.process.poll() is None
        moshi.say("again.")
        assert (moshi.finish().words, moshi.reply.close_code) == (["Hello", "there", "again."], 1000)
        assert server.process.wait(60) == 0
        wait_until(lambda: all(has_ended(process.pid) for process in processes))


@pytest.mark.parametrize("deadline", [0.5, 600], ids=["deadline", "second signal"])
def test_streams_that_outlast_the_drain_are_told(deadline):
    with (
        running_server(*HUM, "--drain-timeout", deadline, command=VOXTICK) as server,
        server.native() as socket,
        server.connect() as moshi,
    ):
        play(socket, "c")
        moshi.say("Hello there", end=False)
        moshi.receive_until(type="Audio")
        server.process.terminate()
        if deadline == 600:
            wait_until(lambda: "draining" in server.log)
            server.process.terminate()
        assert (moshi.finish().close_code, close_code(socket)) == (1012, 1012)
        assert moshi.reply.messages[-1]["message"] == socket.raw.close_reason == "the server is shutting down"
        assert not socket.contexts["c"].of_type("error"), (
            "a client resumes only contexts that have not failed"
        )
        assert server.process.wait(60) == 0


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=lambda how: how.name)
def test_not_even_a_stopped_worker_outlives_the_server(how):
    with running_server(*HUM, own_children=True) as server:
        server.speak("Hi.", encoding="opus")
        for child in (children := psutil.Process(server.process.pid).children()):
            child.suspend()
        server.process.send_signal(how)
        wait_until(lambda: all(has_ended(child.pid) for child in children))
        assert len(children) == 2


def test_a_stall_of_the_gateway_or_an_idle_time_is_not_held_against_the_worker():
    with running_server(*HUM, "--tick-timeout", 2) as server:
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        server.process.send_signal(signal.SIGCONT)
        time.sleep(2.5)
        assert server.speak("Hi.").words == ["Hi."]
        assert server.status()["workers"][0]["restarts"] == 0
