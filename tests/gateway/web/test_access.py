"""Origins, the size of bodies, and what the log and the metrics tell."""

import json
import re
import socket
import subprocess
from pathlib import Path

import pytest
from support.serving import ADMIN, KEY, VOXTICK, Server, environment, free_port, running_server, wait_until
from websockets import InvalidStatus

APP = "https://app.example"
JSON_ROUTES = [("POST", "/v1/audio/speech"), ("POST", "/v1/models/hum/invoke"), ("PUT", "/v1/models/new")]


@pytest.fixture(scope="module")
def server():
    options = [
        "--allow-origin",
        "HTTPS://App.Example:443/",
        "--admin-key",
        ADMIN,
        "--max-message-bytes",
        5000,
    ]
    logging = ["--log-format", "json", "--log-level", "debug", "--flush-after-word", 600]
    with running_server("--model", "hum", "--slots", 2, *options, *logging) as server:
        yield server


@pytest.fixture(scope="module")
def keyless():
    with running_server("--model", "hum", "--log-text", key=None) as server:
        yield server


def records(server, **wanted):
    lines = [json.loads(line) for line in server.log.splitlines()]
    return [line for line in lines if wanted.items() <= line.items()]


@pytest.mark.parametrize("origin", ["https://evil.example", f"{APP}.evil.example", "null", "http://["])
def test_other_origins_are_refused_on_every_kind_of_route(server, origin):
    for connect in (server.native, server.connect):
        with pytest.raises(InvalidStatus, match="403"), connect(options={"origin": origin}):
            pass
    response = server.post(json={"text": "Hi"}, headers={"Origin": origin})
    assert "--allow-origin" in response.json()["message"]


def test_an_allowed_origin_gets_cors_and_the_servers_own_needs_none(server):
    for origin in (APP, server.url):
        with server.native(options={"origin": origin}) as socket:
            assert socket.speak("Hi.").words == ["Hi."]
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    for method, key, extra, status in [
        ("OPTIONS", None, asking, 200),
        ("POST", KEY, {}, 200),
        ("POST", None, {}, 401),
    ]:
        response = server.http(method, "/v1/audio/speech", key, {"Origin": APP} | extra, json={"input": "Hi"})
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (status, APP)


def test_without_a_key_a_name_that_points_at_loopback_is_not_the_servers_own(server, keyless):
    def code(target, host):
        return target.http(
            "GET", "/v1/models", headers={"Host": host, "Origin": f"http://{host}"}
        ).status_code

    assert [code(keyless, host) for host in ("evil.example:80", "localhost:1", "[::1]:1")] == [403, 200, 200]
    assert code(server, "tts.example") == 200


def test_admin_routes_are_off_without_an_admin_key(keyless):
    for response in (keyless.load("new", source="hum"), keyless.unload("hum")):
        assert response.status_code == 403 and "--admin-key" in response.json()["message"]


@pytest.mark.parametrize(("method", "path"), JSON_ROUTES)
@pytest.mark.parametrize(("key", "status"), [(ADMIN, b"413"), ("wrong", b"401")])
def test_a_body_is_refused_before_it_has_all_come(server, method, path, key, status):
    head = f"{method} {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n"
    with socket.create_connection(("127.0.0.1", server.port), 60) as raw:
        raw.sendall(head.encode() + b"Transfer-Encoding: chunked\r\n\r\nffffff\r\n" + b" " * 5001)
        assert raw.recv(12)[9:] == status


def test_the_log_has_a_line_for_each_stream_and_neither_keys_nor_text(server):
    request_id = server.invoke("hum", text="Sesame open").headers["x-request-id"]
    with server.native(key=None, api_key=KEY) as socket:
        socket.start("Sesame ", "line\nbreak")
        socket.send("Sesame", "line\nbreak")
        socket.send("open", "other", pronunciations={"Sesame": 1})
        socket.until("error", "other")
    server.say("Sesame.", key=None, auth_id=KEY)
    server.http("POST", "/v1/models/hum/invoke?api_key=wrong_token", None, json={"text": "Sesame"})
    server.invoke("hum", text="Hi", Sesame=1)
    server.load("a b", source="hum")
    wait_until(lambda: records(server, route="/v1/models/{name}", code="bad_request"))
    assert not re.search("Sesame|_token", server.log)
    (line,) = records(server, stream=request_id)
    wanted = {"message": "stream ended", "model": "hum", "reason": "end", "characters": 11, "audio_s": 0.72}
    assert wanted.items() <= line.items() and line["first_audio_ms"] >= 0
    assert records(server, context="line\nbreak")[0]["reason"] == "bad_request"


def test_text_is_logged_on_request_and_stays_on_its_line(keyless):
    keyless.speak("Open\nsesame\x1b")
    wait_until(lambda: r'text="Open\nsesame\u001b"' in keyless.log)


def test_a_log_that_nobody_reads_stops_no_stream():
    command = [*VOXTICK, "serve", "--model", "hum", "--log-text", "--port", str(port := free_port())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment()) as process:
        try:
            while b"Ready" not in (line := process.stderr.readline()):
                assert line
            with Server(process, Path(), port).native() as socket:
                for context in range(100):  # 200 KB of lines
                    assert socket.speak("a".ljust(2000), context).words
        finally:
            process.terminate()
        assert process.wait(60) == 0


def test_the_metrics_count_what_happened(server):
    series = {
        "end": ("voxtick_streams_ended_total", {"reason": "end"}),
        "cancel": ("voxtick_streams_ended_total", {"reason": "cancel"}),
        "disconnect": ("voxtick_streams_ended_total", {"reason": "disconnect"}),
        "full": ("voxtick_refusals_total", {"code": "overloaded"}),
        "no key": ("voxtick_refusals_total", {"code": "unauthorized"}),
        "first audio": ("voxtick_first_audio_seconds_count", {}),
        "connects": ("py_connect", {"handler": "all"}),
        "streams": ("py_model_connection_num_steps_count", {}),
        "frames": ("py_model_connection_num_steps_sum", {}),
    }

    def read():
        return {key: server.metric(name, **labels) for key, (name, labels) in series.items()}

    server.wait_for(used=0)
    before = read()
    with server.native() as socket:
        for context in "ab":
            socket.start("One two three four ", context)
            socket.until("status", context)
        socket.start("Five ", "c")
        server.wait_for(used=2, queued=1)
        gauges = [
            "voxtick_slots",
            "voxtick_slots_used",
            "py_open_channels",
            "voxtick_queued",
            "voxtick_ready",
        ]
        assert list(map(server.metric, gauges)) == [2, 2, 2, 1, 1]
        with server.connect() as refused:
            assert refused.finish().messages[0]["message"] == "no free channels"
        assert server.http("GET", "/v1/voices", None).status_code == 401
        socket.send("cancel", "a")
        socket.send("end", "c")
        socket.until("done", "c")
    server.wait_for(used=0)
    counts = {key: value - before[key] for key, value in read().items()}
    assert counts == dict.fromkeys(series, 1) | {"first audio": 3, "connects": 3, "streams": 3, "frames": 37}
    assert server.metric("py_model_step_duration_count") == server.metric("voxtick_tick_seconds_count") > 20
    assert server.metric("voxtick_playback_lead_seconds_count") >= 2
