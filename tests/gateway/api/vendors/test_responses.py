"""How speech over HTTP runs: live or in the background, and as a stream or a whole file."""

import io
import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest
import soundfile
from support.listening import decode
from support.serving import KEY, running_server

FRAME = 1920


def speech(server, text, **fields):
    return server.http("POST", "/v1/audio/speech", json={"input": text, **fields}).raise_for_status()


def live_streams(server):
    server.speak("Hi.")  # so that the series exists
    return server.metric("voxtick_first_audio_seconds_count")


@pytest.mark.parametrize(
    ("words", "fields", "is_live"),
    [
        (200, {}, True),
        (201, {}, False),
        (201, {"background": False}, True),
        (2, {"background": True}, False),
        (2, {"stream": False}, False),
    ],
)
def test_a_short_text_is_a_live_stream_unless_the_request_says_otherwise(server, words, fields, is_live):
    before = live_streams(server)
    speech(server, "word " * words, response_format="pcm", **fields)
    assert live_streams(server) - before == 1 + is_live


def test_a_burst_of_short_requests_leaves_a_slot_for_a_call():
    with running_server("--model", "hum", "--slots", 8, "--max-buffered", 1) as server, ExitStack() as stack:
        # At a lower rate, the sockets' buffers would hold enough audio for a stream to spare its slot.
        body = json.dumps({"input": "a " * 500, "response_format": "pcm", "sample_rate": 48_000})
        for _ in range(10):  # Nobody reads their answers, so they keep their slots.
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", server.port)))
            connection.request("POST", "/v1/audio/speech", body, {"Authorization": f"Bearer {KEY}"})
        server.wait_for(used=7, queued=3)
        assert server.say("Hello.").words == ["Hello."]


@pytest.mark.parametrize(
    ("path", "body", "rate"),
    [
        ("/v1/audio/speech", {"input": "One two.", "response_format": "flac"}, 24_000),
        ("/v1/audio/speech", {"input": "One two.", "response_format": "flac", "sample_rate": 44_100}, 44_100),
        ("/v1/audio/speech", {"input": "One two.", "response_format": "wav", "stream": False}, 24_000),
        ("/v1/models/default/invoke", {"text": "One two."}, 24_000),
    ],
)
def test_a_whole_file_states_its_true_length(server, path, body, rate):
    reply = server.http("POST", path, json=body)
    assert (reply.headers["content-length"], reply.headers["x-sample-rate"]) == (
        str(len(reply.content)),
        str(rate),
    )
    pcm, its_rate = soundfile.read(io.BytesIO(reply.content))
    assert (len(pcm), its_rate) == (round(9 * 0.08 * rate), rate)
    if reply.content.startswith(b"RIFF"):  # libsndfile corrects a length that is too great.
        assert int.from_bytes(reply.content[40:44], "little") == 2 * len(pcm)


def test_a_file_too_large_to_hold_is_streamed_and_loses_nothing(server):
    reply = speech(server, "word " * 100, response_format="wav", stream=False)
    assert "content-length" not in reply.headers
    assert len(decode(reply.content)) == 401 * FRAME
    assert "content-length" in speech(server, "word", response_format="wav", stream=False).headers


def test_the_native_settings_are_honoured_and_the_rest_are_named(server):
    settings = {"sample_rate": 16_000, "pronunciations": {"SQL": "ess cue ell"}, "language": "English"}
    reply = speech(server, "SQL 21", response_format="pcm", pitch=2, **{"née\r\n": 1}, **settings)
    assert reply.content == server.speak("ess cue ell twenty-one", sample_rate=16_000).data
    assert reply.headers["x-voxtick-ignored"] == "pitch, n%C3%A9e%0D%0A"
