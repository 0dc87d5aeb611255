"""What the four websockets have in common with the native one: isolation, admission, draining and metrics."""

import base64
import json
import signal
import sys
from contextlib import ExitStack, suppress
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.serving import running_server, wait_until
from websockets import ConnectionClosed, InvalidStatus

FRAME_BYTES = 3840


class Vendor(NamedTuple):
    path: str
    turn: object  # from a text to the messages that have it spoken to its end
    last: dict  # fields of the message that ends that turn
    words: list  # the names of its messages' fields


def many_contexts(text):
    messages = {"text": " "}, {"text": text, "flush": True}, {"close_context": True}
    return [each | {"context_id": "turn"} for each in messages]


ELEVENLABS = "/v1/text-to-speech/voice/{}?output_format=pcm_24000"
ELEVENLABS_WORDS = ["text", "context_id", "flush", "close_context", "close_socket", "voice_settings"]
VENDORS = {
    "cartesia": Vendor(
        "/tts/websocket",
        lambda text: [{"context_id": "turn", "transcript": text}],
        {"type": "done", "context_id": "turn"},
        ["transcript", "context_id", "continue", "flush", "cancel", "voice", "output_format", "language"],
    ),
    "elevenlabs": Vendor(
        ELEVENLABS.format("stream-input"),
        lambda text: [{"text": " "}, {"text": text}, {"text": ""}],
        {"isFinal": True},
        ELEVENLABS_WORDS,
    ),
    "elevenlabs contexts": Vendor(
        ELEVENLABS.format("multi-stream-input"),
        many_contexts,
        {"isFinal": True, "contextId": "turn"},
        ELEVENLABS_WORDS,
    ),
    "deepgram": Vendor(
        "/v1/speak",
        lambda text: [{"type": "Speak", "text": text}, {"type": "Flush"}],
        {"type": "Flushed"},
        ["type", "text"],
    ),
}
each_vendor = pytest.mark.parametrize("vendor", VENDORS.values(), ids=VENDORS)


def say(socket, vendor, text):
    for message in vendor.turn(text):
        socket.send(**message)


def audio_of(messages):
    return b"".join(
        each if isinstance(each, bytes) else base64.b64decode(each.get("data") or each.get("audio") or "")
        for each in messages
    )


def errors_of(messages):
    """The code and the message of each."""
    failed = [each for each in messages if isinstance(each, dict) and {"error", "err_msg"} & each.keys()]
    return [(each.get("code") or each["error_code"], each.get("error") or each["err_msg"]) for each in failed]


def until_error(socket):
    while not (errors := errors_of([socket.receive()])):
        pass
    return errors[0]


ORDINARY = {
    "context_id": st.sampled_from(["a", "a", "b"]),
    "type": st.sampled_from(["Speak", "Speak", "Flush", "Clear", "Close", "KeepAlive"]),
    **dict.fromkeys(("text", "transcript"), st.sampled_from(["Hello ", "wor", "ld. ", " ", "", "<break"])),
    **dict.fromkeys(("continue", "flush", "cancel", "close_context", "close_socket"), st.booleans()),
}
ODD = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["id", "speed", "sample_rate", "encoding", "container"]), inner)
    ),
    max_leaves=3,
)


def frames(vendor):
    ordinary = st.fixed_dictionaries({}, optional={n: ORDINARY[n] for n in vendor.words if n in ORDINARY})
    ordinary = ordinary | st.sampled_from(vendor.turn("One two. ")).map(
        lambda message: message | {"context_id": "a"}
    )
    odd = st.builds(
        lambda good, name, value: good | {name: value}, ordinary, st.sampled_from(vendor.words), ODD
    )
    junk = st.binary(max_size=8) | st.text(max_size=8) | ODD.map(json.dumps)
    return st.lists(st.one_of(*[ordinary.map(json.dumps)] * 2, odd.map(json.dumps), junk), max_size=10)


@each_vendor
def test_nonsense_gets_a_clear_error_and_harms_no_other_stream(server, dial, vendor):
    expected = server.speak("One two three.").data

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(frames(vendor))
    def send(nonsense):
        with server.native() as neighbour, dial(vendor.path) as socket:
            neighbour.start("One two ")
            messages = []
            with suppress(ConnectionClosed):
                for frame in nonsense:
                    socket.raw.send(frame)
                socket.raw.send("[]")  # Its error shows that the rest has been obeyed.
            with suppress(ConnectionClosed):
                while not any("JSON object" in message for _, message in errors_of(messages[-1:])):
                    messages.append(socket.receive())
            assert socket.raw.close_code in (None, 1000, 1008)
            for code, message in errors_of(messages):
                assert code in ("bad_request", "limit", "overloaded") and len(message.split()) > 2
            socket.raw.close()
            neighbour.send("text", text="three.")
            neighbour.send("end")
            assert neighbour.until("done").data == expected
        server.wait_for(used=0)

    send()
    assert "Traceback" not in server.log


@each_vendor
def test_a_client_that_only_stops_reading_gives_its_slot_up_and_loses_nothing(server, dial, vendor):
    with dial(vendor.path, max_queue=1) as socket:
        say(socket, vendor, "One two three four. " * 45)
        messages = [socket.receive(), socket.receive()]
        server.wait_for(used=0)
        assert server.status()["sockets"] == 1
        messages += socket.until(**vendor.last)
    segments = len(audio_of(messages)) // FRAME_BYTES - 180 * 4
    assert segments >= 2  # Each ends with one more frame.


@each_vendor
def test_a_full_server_says_so_before_pipecat_gives_up(server, dial, vendor):
    refused = server.metric("voxtick_refusals_total", code="overloaded")
    with dial(vendor.path) as socket, server.connect() as one, server.connect() as two:
        for reservation in (one, two):
            reservation.receive_until(type="Ready")
        say(socket, vendor, "Hello.")
        code, message = until_error(socket)
    assert code == "overloaded" and "0.3 s" in message
    assert server.metric("voxtick_refusals_total", code="overloaded") == refused + 1


@pytest.mark.parametrize("name", ["cartesia", "elevenlabs contexts"])
def test_an_id_may_be_used_again_while_its_last_turn_is_still_being_spoken(dial, name):
    with dial((vendor := VENDORS[name]).path) as socket:
        for words in (20, 1, 3):
            say(socket, vendor, "word " * words)
        turns = [socket.until(**vendor.last) for _ in range(3)]
    assert [len(audio_of(each)) // FRAME_BYTES for each in turns] == [81, 5, 13]


WITHOUT_A_COLLECTOR = """
import gc, os, signal
from voxtick.cli.main import main
from voxtick.gateway.session.connection import Connection

gc.disable()
count = lambda: sum(type(each) is Connection for each in gc.get_objects())
signal.signal(signal.SIGUSR1, lambda *_: os.write(2, b"%d connections\\n" % count()))
main()
"""


def test_a_closed_socket_is_freed_without_the_garbage_collector(dial):
    """The gateway runs it only every few minutes."""

    def has(count):
        server.process.send_signal(signal.SIGUSR1)
        return server.log.endswith(f"\n{count} connections\n")

    with running_server(
        "--model", "hum", command=[sys.executable, "-P", "-c", WITHOUT_A_COLLECTOR]
    ) as server:
        with server.native() as native, ExitStack() as stack:
            native.speak("Hi.", "ended")
            native.start("word " * 1000)
            for vendor in VENDORS.values():
                say(socket := stack.enter_context(dial(vendor.path, to=server)), vendor, "word " * 1000)
                socket.receive()
            wait_until(lambda: has(5))
        wait_until(lambda: has(0), patience=10)


def test_a_drain_lets_turns_finish_and_the_log_names_their_routes(dial):
    with running_server("--model", "hum", "--log-format", "json") as server, ExitStack() as stack:
        sockets = [
            (stack.enter_context(dial(each.path, to=server, max_queue=1)), each) for each in VENDORS.values()
        ]
        for socket, vendor in sockets:
            say(socket, vendor, "word " * 50)
            socket.receive()
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: '"draining"' in server.log)
        for socket, _ in sockets:
            messages = socket.until_closed()
            assert len(audio_of(messages)) >= 199 * FRAME_BYTES
            assert socket.raw.close_code in (1000, 1012)
        assert server.process.wait(60) == 0
        ends = [json.loads(line) for line in server.log.splitlines() if "stream ended" in line]
    assert [each["reason"] for each in ends] == ["end"] * 4
    assert {each["route"].rpartition("/")[2] for each in ends} == {
        *("websocket", "stream-input", "multi-stream-input", "speak")
    }


@each_vendor
def test_a_wrong_key_is_refused(dial, vendor):
    with pytest.raises(InvalidStatus, match="401"), dial(vendor.path, {"Authorization": "Bearer wrong"}):
        pass
