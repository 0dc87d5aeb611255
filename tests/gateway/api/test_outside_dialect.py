"""A dialect that the package knows nothing of gets all that a session does, once it is in the registry."""

import json
import os
import sys
from pathlib import Path

import pytest
from support.serving import KEY, PATIENCE, running_server
from websockets import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

PROGRAM = [sys.executable, "-c", "import telegram; telegram.main()"]


@pytest.fixture(scope="module")
def server():
    paths = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    options = ["--model", "hum", "--max-queued-text", "100"]
    with running_server(*options, command=PROGRAM, PYTHONPATH=paths) as server:
        yield server


def telegram(server, headers=None, query=""):
    return connect(
        f"ws://127.0.0.1:{server.port}/telegram{query}", additional_headers=headers or {"stamp": KEY}
    )


def test_it_gets_the_same_audio_as_the_native_socket_and_is_counted(server):
    with telegram(server) as socket:
        for message in ("Arriving ", "to", "day.", "STOP"):
            socket.send(message)
        messages = list(socket)
    assert socket.close_code == 1000
    assert [message for message in messages if isinstance(message, str)] == ["ARRIVING", "TODAY.", "STOP"]
    audio = b"".join(message for message in messages if isinstance(message, bytes))
    assert len(audio) > 4000
    assert audio == server.speak("Arriving today.", encoding="mulaw", sample_rate=8000).data
    server.wait_for(used=0)


def test_a_limit_closes_it_with_the_usual_code_and_its_own_message(server):
    with telegram(server) as socket:
        socket.send("word " * 100)
        with pytest.raises(ConnectionClosedError):
            while True:
                last = socket.recv(PATIENCE)
    assert socket.close_code == 1008
    assert last.startswith("REGRET") and "100" in last
    server.wait_for(used=0)


@pytest.mark.parametrize(
    ("headers", "query", "status"),
    [
        ({"stamp": "wrong"}, "", 401),
        ({"Authorization": f"Bearer {KEY}"}, "", 401),
        (None, "?model=absent", 404),
    ],
)
def test_it_has_its_own_keys_and_errors(server, headers, query, status):
    with pytest.raises(InvalidStatus) as refusal:
        telegram(server, headers, query)
    assert json.loads(refusal.value.response.body) == {"regret": status}
    assert server.http("GET", "/v1/voices", key=None, headers={"stamp": KEY}).json()["statusCode"] == 401
