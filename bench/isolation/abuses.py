"""What a careless or hostile client may send. Each returns the server's answer, in short."""

import http.client
import io
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any, Literal, NamedTuple

import av
import numpy as np
from websockets.frames import Opcode

from .wire import HOST, PATIENCE_SECONDS, RawSocket, connect, frame, message

MB = 2**20
SENTENCES = "This is one of many sentences that take a while to say. " * 3500  # nearly a full queue


class Target(NamedTuple):
    """A server on this machine."""

    port: int
    key: str = ""
    model: str | None = None
    seconds: float = 3  # for an abuse that would go on for ever


class Abuse(NamedTuple):
    run: Callable[[Target], str]
    model: Literal["hum", "speech", "codec"] = "hum"  # Speech is the default model on a CPU.


def _socket(target: Target) -> RawSocket:
    return RawSocket(target.port, target.key)


def _text(text: str, language: str = "en", **settings: Any) -> Callable[[Target], str]:
    def run(target: Target) -> str:
        with _socket(target) as socket:
            opening = message("open", model=target.model, language=language, **settings)
            socket.catch_up([opening, message("text", text=text), message("end")])
            socket.read_for(target.seconds / 3)
            return socket.answer

    return run


def _frames(make: Callable[[], bytes], times: int = 1) -> Callable[[Target], str]:
    def run(target: Target) -> str:
        with _socket(target) as socket:
            socket.catch_up([message("open", model=target.model), *[make()] * times])
            return socket.answer

    return run


def request(target: Target, method: str, path: str, body: bytes) -> str:
    connection = http.client.HTTPConnection(HOST, target.port, timeout=PATIENCE_SECONDS)
    try:
        connection.request(method, path, body, {"Authorization": f"Bearer {target.key}"})
        response = connection.getresponse()
        if response.status == 200:
            return "served"
        answer = json.load(response)
        return answer.get("message") or answer["error"]["message"]
    finally:
        connection.close()


def _empty_arrays(count: int, as_json: bool = False) -> bytes:
    if as_json:
        return frame(f'{{"codes":[{"[]," * count}[]],"type":"codes","context":0}}')
    return frame(
        b"\x83\xa5codes\xdd" + count.to_bytes(4) + b"\x90" * count + b"\xa4type\xa5codes\xa7context\0"
    )


def _arrays_in_bodies(target: Target) -> str:
    body = b'{"input":"Hi","more":[' + b"[]," * 690_000 + b"[]]}"
    with ThreadPoolExecutor(8) as pool:
        return max(pool.map(lambda _: request(target, "POST", "/v1/audio/speech", body), range(16)))


def _many_requests(target: Target) -> str:
    body = json.dumps({"input": "1 " * 5000, "model": target.model, "language": "en"}).encode()
    head = f"POST /v1/audio/speech HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {target.key}\r\n"
    with ExitStack() as stack:
        for _ in range(60):
            connection = stack.enter_context(connect(target.port))
            connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        time.sleep(target.seconds)
    return "served"


def _tiny_chunks(target: Target) -> str:
    head = f"POST /v1/audio/speech HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {target.key}\r\n"
    with connect(target.port) as connection:
        chunks = b"1\r\n \r\n" * 100_000 + b"0\r\n\r\n"
        connection.sendall(f"{head}Transfer-Encoding: chunked\r\n\r\n".encode() + chunks)
        return connection.recv(4096).partition(b"\r\n")[0].decode()


def _slow_flac(target: Target) -> str:
    with av.open(file := io.BytesIO(), "w", "flac") as container:
        stream = container.add_stream("flac", rate=1, layout="mono")
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.int16), "s16", "mono")
        samples.sample_rate = 1
        container.mux([*stream.encode(samples), *stream.encode(None)])
    return request(target, "POST", f"/v1/models/{target.model}/encode", file.getvalue())


def _unread_pings(target: Target) -> str:
    pings, ends_at = frame(b"?" * 125, Opcode.PING) * 1000, time.monotonic() + target.seconds
    with _socket(target) as socket:
        while not socket.is_dropped and time.monotonic() < ends_at:
            socket.send(pings)
        return socket.answer


def _contexts(
    count: int, text: str, bytes_per_second: int | None, is_whole: bool = False, **settings: Any
) -> Callable[[Target], str]:
    def run(target: Target) -> str:
        with _socket(target) as socket, ThreadPoolExecutor(1) as pool:
            opening = {"model": target.model, **settings}
            parts = [message("open", id, **opening) + message("text", id, text=text) for id in range(count)]
            parts += [message("end", id) for id in range(count) if is_whole]
            sending, ends_at = pool.submit(socket.send, *parts), time.monotonic() + 5 * target.seconds
            while not sending.done() and time.monotonic() < ends_at:
                socket.read_for(0.2, bytes_per_second)
            socket.read_for(target.seconds, bytes_per_second)
            answer = socket.answer
            socket.hang_up()
            return answer

    return run


def _pings_on_many_sockets(target: Target) -> str:
    with ExitStack() as stack:
        sockets = [stack.enter_context(_socket(target)) for _ in range(250)]
        for socket in sockets:
            socket.send(frame(b"", Opcode.PING) * 340)
        sockets[-1].catch_up([])
        return sockets[-1].answer


def _silent_connections(target: Target) -> str:
    with ExitStack() as stack:
        first, *_ = [stack.enter_context(connect(target.port)) for _ in range(1100)]
        time.sleep(target.seconds)
        with suppress(ConnectionError):
            first.recv(1)
    return "dropped"


ABUSES = {
    "initials": Abuse(_text(("a." * 100 + " ") * 20, language=""), "speech"),
    "brackets": Abuse(_text(("[" * 1999 + " ") * 10)),
    "digits": Abuse(_text(("7" * 2000 + " ") * 10)),
    "respelled-brackets": Abuse(_text("[" * 50, pronunciations={"[": "[" * 200})),
    "held-and-respelled": Abuse(_text("<!-- " + "x " * 490, pronunciations={"x": "1 " * 100})),
    "expanding-keys": Abuse(
        _text("Hi", pronunciations={f"{i:04}" + "\ufdfa" * 96: "x" for i in range(2000)})
    ),
    "long-keys": Abuse(_text("Hi", pronunciations={f"{i:04}" + "é." * 48: "é " * 100 for i in range(2000)})),
    "overlapping-keys": Abuse(
        _text(("." * 1999 + " ") * 16, pronunciations={". .": "y", "." * 99 + "x": "x"})
    ),
    "silent-words": Abuse(_text("Hi " + "🙂 " * 90_000 + "there")),
    "msgpack-arrays-2mb": Abuse(_frames(lambda: _empty_arrays(2 * MB - 64), 3)),
    "msgpack-arrays-8mb": Abuse(_frames(lambda: _empty_arrays(8 * MB - 64), 3)),
    "json-arrays-2mb": Abuse(_frames(lambda: _empty_arrays(2 * MB // 3 - 64, as_json=True), 3)),
    "json-arrays-8mb": Abuse(_frames(lambda: _empty_arrays(8 * MB // 3 - 64, as_json=True), 3)),
    "most-arrays": Abuse(_frames(lambda: _empty_arrays(99_000), 3)),
    "most-numbers": Abuse(_frames(lambda: frame(f'{{"context":0,"codes":[{"12," * 690_000}1]}}'), 3)),
    "most-codes": Abuse(_frames(lambda: message("codes", codes=[[1] * 4] * 99_000), 3), "codec"),
    "arrays-in-bodies": Abuse(_arrays_in_bodies),
    "many-requests": Abuse(_many_requests),
    "slow-flac": Abuse(_slow_flac, "codec"),
    "unread-pings": Abuse(_unread_pings),
    "pings-on-many-sockets": Abuse(_pings_on_many_sockets),
    "tiny-messages": Abuse(_frames(lambda: message("text", text=""), 200_000)),
    "empty-fragments": Abuse(
        _frames(
            lambda: (
                frame("", is_last=False) + frame("", Opcode.CONT, False) * 300_000 + frame("", Opcode.CONT)
            )
        )
    ),
    "tiny-chunks": Abuse(_tiny_chunks),
    "full-queues": Abuse(_contexts(64, SENTENCES, 48_000, encoding="pcm_f32le", sample_rate=48_000)),
    "silent-connections": Abuse(_silent_connections),
    "short-texts-read-slowly": Abuse(_contexts(40, SENTENCES[:280], 48_000, is_whole=True)),
    "all-the-slots": Abuse(_contexts(16, SENTENCES[:20_000], 48_000)),
    "all-the-slots-read-fast": Abuse(_contexts(16, SENTENCES[:20_000], None)),
}
