"""Deepgram's dialect, through Deepgram's own package where that can show it."""

import io

import av
import pytest
import soundfile
from deepgram import DeepgramClient
from deepgram.core import ApiError
from deepgram.environment import DeepgramClientEnvironment
from deepgram.speak.v1.types import SpeakV1Text
from support.listening import decode
from support.serving import KEY
from websockets import InvalidStatus

TEXT, VOICE = "One two three.", "aura-2-helena-en"


def speak_of(server, **key):
    socket_url = server.url.replace("http", "ws")
    places = DeepgramClientEnvironment(
        base=server.url, production=socket_url, agent=socket_url, agent_rest=server.url
    )
    return DeepgramClient(environment=places, **key or {"api_key": KEY}).speak.v1


def generate(server, **options):
    return b"".join(speak_of(server).audio.generate(text=TEXT, model=VOICE, **options))


@pytest.mark.parametrize(
    ("options", "container", "codec", "rate"),
    [
        ({}, "mp3", "mp3float", 22_050),
        ({"encoding": "linear16"}, "wav", "pcm_s16le", 24_000),
        ({"container": "wav", "sample_rate": 16_000.0}, "wav", "pcm_s16le", 16_000),
        ({"encoding": "mulaw"}, "wav", "pcm_mulaw", 8000),
        ({"encoding": "opus", "container": "ogg", "bit_rate": 650_000}, "ogg", "opus", 48_000),
        ({"encoding": "flac", "sample_rate": 32_000}, "flac", "flac", 32_000),
        ({"encoding": "aac", "bit_rate": 4000}, "aac", "aac", 22_050),
    ],
)
def test_each_format(server, options, container, codec, rate):
    with av.open(io.BytesIO(data := generate(server, **options))) as file:
        stream = file.streams.audio[0]
        assert (file.format.name, stream.codec_context.name, stream.rate) == (container, codec, rate)
    assert 0 <= len(decode(data)) - 13 * 1920 < 2400
    if container in ("wav", "flac"):
        assert len(soundfile.read(io.BytesIO(data))[0]) == round(13 * 0.08 * rate)


@pytest.mark.parametrize("encoding", ["linear16", "flac", "mp3"])
def test_a_reply_has_the_headers_that_older_sdks_require(server, encoding):
    headers = server.http("POST", f"/v1/speak?encoding={encoding}", json={"text": TEXT}).headers
    required = {"dg-request-id", "dg-model-uuid", "dg-model-name", "dg-char-count", "content-type", "date"}
    assert required <= set(headers)
    assert headers["transfer-encoding"] == "chunked"


def test_bare_audio_and_a_body_of_plain_text(server):
    expected = server.speak(TEXT).data
    assert generate(server, encoding="linear16", container="none", tag="mine") == expected
    headers = {"Authorization": f"Token {KEY}", "content-type": "text/plain"}
    reply = server.http("POST", "/v1/speak?container=none&tag=x", headers=headers, content=TEXT)
    assert (reply.content, reply.headers["x-voxtick-ignored"]) == (expected, "tag")


def test_the_sdks_socket_holds_turns_with_a_barge_in(server):
    def until(type):
        messages = [socket.recv()]
        while getattr(messages[-1], "type", None) != type:
            messages.append(socket.recv())
        return b"".join(messages[:-1]), messages[-1].sequence_id

    def say(*texts):
        for text in texts:
            socket.send_text(SpeakV1Text(text=text))
        socket.send_flush()

    expected = server.speak(TEXT, sample_rate=16_000).data
    with speak_of(server, access_token=KEY).connect(model=VOICE, sample_rate="16000") as socket:
        assert socket.recv().type == "Metadata"
        say("One t", "wo three.")
        say()
        say(TEXT)
        assert [until("Flushed") for _ in range(3)] == [(expected, 0), (b"", 1), (expected, 2)]
        say("word " * 19_000)
        assert isinstance(socket.recv(), bytes)
        socket.send_clear()
        assert until("Cleared")[1] == 0
        server.wait_for(used=0)
        say()
        say(TEXT)
        socket.send_close()
        assert [until("Flushed") for _ in range(2)] == [(b"", 3), (expected, 4)]
        assert not list(socket)


def test_a_browser_sends_its_key_as_a_subprotocol(dial):
    with dial("/v1/speak?encoding=mulaw", {}, subprotocols=["token", KEY]) as socket:
        socket.send(type="Speak", text="Hi")
        socket.send(type="Close")
        assert sum(map(len, socket.until_closed()[1:])) == 5 * 640
    assert (socket.raw.subprotocol, socket.raw.close_code) == ("token", 1000)


def test_clients_show_our_errors(server, dial):
    with pytest.raises(ApiError, match="send a valid key"):
        next(speak_of(server, api_key="wrong").audio.generate(text=TEXT))
    for options, cause in [
        ({"callback": "http://127.0.0.1/"}, "calls nobody back"),
        ({"encoding": "mp3", "container": "wav"}, "cannot hold mp3"),
    ]:
        with pytest.raises(ApiError, match=cause):
            generate(server, **options)
    for query, cause in [("encoding=mp3", "has no mp3"), ("model=ghost", "'nobody'"), ("speed=9", "speed")]:
        with pytest.raises(InvalidStatus) as refusal, dial(f"/v1/speak?{query}"):
            pass
        assert cause in refusal.value.response.headers["dg-error"]
    with dial("/v1/speak") as socket:
        socket.send(type="Sing")
        assert "'Speak'" in socket.until_closed()[-1]["description"]
    assert (socket.raw.close_code, "'Speak'" in socket.raw.close_reason) == (1008, True)
