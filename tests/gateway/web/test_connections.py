"""Connections that send too little, too much at once, or never read, against a real server."""

import resource
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest
from support.serving import ADMIN, KEY, running_server, wait_until
from websockets.frames import Opcode

from voxtick.bench.isolation.abuses import ABUSES, Target
from voxtick.bench.isolation.run import WITH_FEW_FILES
from voxtick.bench.isolation.wire import RawSocket, connect, frame, message

pytestmark = pytest.mark.slow
POST = f"POST /v1/audio/speech HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    limits = ["--header-timeout", 1, "--send-timeout", 1, "--server-budget-mb", 3, "--slots", 2]
    options = ["--model", "hum", "--admin-key", ADMIN, "--voices", tmp_path_factory.mktemp("voices"), *limits]
    command = [sys.executable, "-c", WITH_FEW_FILES.replace("1024", "300")]
    with running_server(*options, command=command) as server:
        yield server


@pytest.fixture
def server(running):
    yield running
    running.wait_for(used=0)
    assert running.speak("Still well.").words == ["Still", "well."]


def is_closed(connection):
    with suppress(ConnectionError):
        while connection.recv(2**16):
            pass
    return True


def test_a_connection_has_a_deadline_for_each_request_and_a_socket_has_none(server):
    with ExitStack() as stack:
        socket = stack.enter_context(server.native())
        silent, slow, second = (stack.enter_context(connect(server.port)) for _ in range(3))
        slow.sendall(b"GET /healthz HTTP/1.1\r\nHost:")
        second.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
        wait_until(lambda: b"alive" in second.recv(4096))
        second.sendall(b"G")
        assert all(map(is_closed, (silent, slow, second)))
        wait_until(lambda: server.log.count("sent no whole request in 1 s") == 3)
        assert socket.speak("Hi.").words == ["Hi."]


@pytest.mark.parametrize("start", ["", f"{POST}Content-Length: 9\r\n\r\n"], ids=["silent", "no body"])
def test_connections_with_no_whole_request_cannot_use_up_the_files(server, start):
    refusals = server.metric("voxtick_refusals_total", code="overloaded")
    assert "too few files for --max-sockets" in server.log
    with ExitStack() as stack:
        for _ in range(400):
            with suppress(ConnectionError):
                stack.enter_context(connect(server.port)).sendall(start.encode())
        assert server.code("/healthz") == 200
        assert server.metric("voxtick_refusals_total", code="overloaded") > refusals
        wait_until(lambda: "limit of 172 connections" in server.log)


def test_a_body_that_only_trickles_is_refused(server):
    with connect(server.port) as connection:
        connection.sendall(f"{POST}Content-Length: 1000\r\n\r\n".encode())
        connection.settimeout(0.1)
        answer = b""
        while b"}" not in answer:
            with suppress(TimeoutError):
                answer += connection.recv(4096)
            connection.sendall(b" " * (not answer))
    assert b"400" in answer and b"under 2000 bytes a second" in answer


def test_a_client_that_pings_and_never_reads_is_dropped_and_one_that_reads_is_not(server):
    assert ABUSES["unread-pings"].run(Target(server.port, KEY, seconds=60)) == "dropped"
    wait_until(lambda: "pongs unread" in server.log)
    with RawSocket(server.port, KEY) as socket:
        for _ in range(4):
            socket.catch_up([frame(b"?" * 125, Opcode.PING) * 500])
        assert socket.answer == "served"


def test_a_burst_of_fragments_and_small_messages_arrives_whole_and_in_order(server):
    with server.native() as socket:
        text = '{"type":"text","context":"c","text":"%s"}' % ("🙂 " * 1500)
        fragments = [frame(each, Opcode.CONT, False) for each in text]
        socket.send("open")
        socket.raw.socket.sendall(b"".join([frame("", is_last=False), *fragments, frame("", Opcode.CONT)]))
        socket.raw.socket.sendall(
            b"".join(message("text", "c", text=f"{'🙂' * (n % 7 + 1)} ") for n in range(3000))
        )
        socket.send("end")
        assert socket.until("done").words == ["🙂"] * 1500 + ["🙂" * (n % 7 + 1) for n in range(3000)]


def test_unfinished_messages_and_bodies_share_the_servers_budget_and_give_it_back(server):
    unfinished = frame(bytes(2_000_000))[:-1]
    with RawSocket(server.port, KEY) as first, RawSocket(server.port, KEY) as second:
        first.send(unfinished)
        second.send(unfinished)
        wait_until(lambda: "no memory for more input" in server.log)
        assert server.speak("Short ones pass.").words == ["Short", "ones", "pass."]
        padded = {"input": "Hi", "instructions": " " * 1_900_000}
        wait_until(lambda: server.http("POST", "/v1/audio/speech", json=padded).status_code == 503)
    for _ in range(2):
        wait_until(lambda: server.http("POST", "/v1/audio/speech", json=padded).status_code == 200)
    with server.native() as socket:
        socket.start([" " * 1_000_000] * 4 + ["Hi."])
        socket.send("end")
        assert socket.until("done").words == ["Hi."]


def test_a_full_temporary_disk_is_told_to_an_upload(server):
    gateway = psutil.Process(server.process.pid)
    usual = gateway.rlimit(resource.RLIMIT_FSIZE)
    gateway.rlimit(resource.RLIMIT_FSIZE, (2**20, usual[1]))
    try:
        response = server.http("PUT", "/v1/voices/new", ADMIN, content=bytes(2**20 + 100))
    finally:
        gateway.rlimit(resource.RLIMIT_FSIZE, usual)
    assert response.status_code == 503 and "temporary folder (File too large)" in response.text


def test_a_socket_with_all_the_slots_gives_way_to_a_new_caller_and_loses_no_word(server):
    words = [f"w{index}" + "." * (index % 6 == 5) for index in range(150)]
    with server.native() as greedy:
        for id in range(2):
            greedy.start(" ".join(words), id)
            greedy.send("end", id)
        for id in range(2):
            greedy.until("audio", id)
        assert server.speak("Me too.").words == ["Me", "too."]
        replies = [greedy.until("done", id) for id in range(2)]
    assert [reply.words for reply in replies] == [words] * 2
    segments = [sum(each["flags"] & 2 > 0 for each in reply.of_type("audio")) for reply in replies]
    assert sum(segments) > 2
    assert [len(reply.of_type("audio")) for reply in replies] == [600 + count for count in segments]
