"""Callers that keep a server busy on every route, and note how each call ended."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
from support.serving import wait_until
from websockets import ConnectionClosed, InvalidStatus

WORDS = ["word"] * 12
HUM_SAMPLES = (4 * len(WORDS) + 1) * 1920  # four frames a word, and the last one


def _native(server):
    with server.native() as socket:
        socket.start(" ".join(WORDS))
        socket.send("end")
        while (last := socket.receive())["type"] not in ("done", "error"):
            pass
        return last.get("code") or len(socket.contexts["c"].pcm)


def _moshi(server):
    with server.connect(paced=False) as client:
        if client.receive()["type"] == "Ready":
            client.socket.send(" ".join(WORDS))
            client.send(type="Eos")
        reply = client.finish()
        return reply.messages[-1].get("code") or len(reply.pcm)


def _openai(server):
    response = server.http(
        "POST", "/v1/audio/speech", json={"input": " ".join(WORDS), "response_format": "pcm"}
    )
    return len(response.content) // 2 if response.is_success else response.status_code


def _outcome(call, server):
    """`whole`, an error's code, an HTTP status, or `cut`."""
    try:
        outcome = call(server)
    except InvalidStatus as error:
        return error.response.status_code
    except (ConnectionClosed, httpx.RemoteProtocolError):
        return f"cut {call.__name__[1:]}"
    return "whole" if outcome == HUM_SAMPLES else outcome


class Outcomes(list):
    def wait_for_more(self, count=12):
        wanted = self.count("whole") + count
        wait_until(lambda: self.count("whole") >= wanted)

    @property
    def tally(self):
        return Counter(self)


@contextmanager
def calling(server, each=2):
    """For `--model hum`. A call that hangs raises."""
    stop, outcomes = threading.Event(), Outcomes()

    def keep_calling(call):
        while not stop.wait(0 if outcomes[-1:] == ["whole"] else 0.02):
            outcomes.append(_outcome(call, server))

    with ThreadPoolExecutor(3 * each) as pool:
        callers = pool.map(keep_calling, itertools.chain(*[[_native, _moshi, _openai]] * each))
        try:
            yield outcomes
        finally:
            stop.set()
        list(callers)
