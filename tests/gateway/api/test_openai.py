"""OpenAI's speech route, through OpenAI's own package."""

import base64
import json
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import openai
import pytest
from support.listening import decode, decode_raw
from support.serving import KEY

TEXT = "The train leaves at noon."
SEED = {"extra_body": {"seed": 1}}


def client_of(server, key=KEY):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)


@pytest.fixture(scope="module")
def speech(piper_server):
    return client_of(piper_server).audio.speech


@pytest.fixture(scope="module")
def expected(piper_server):
    return piper_server.speak(TEXT, seed=1).pcm


def likeness(pcm, expected):
    """The best correlation at any delay, since lossy codecs add one."""
    size = len(pcm) + len(expected)
    products = np.fft.irfft(np.fft.rfft(pcm, size) * np.fft.rfft(expected, size).conj())
    return products.max() / np.linalg.norm(pcm) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("format", "media_type", "least"),
    [
        (openai.omit, "audio/mpeg", 0.99),
        ("opus", "audio/ogg", 0.9),
        ("aac", "audio/aac", 0.95),
        ("flac", "audio/flac", 0.9999),
        ("wav", "audio/wav", 0.9999),
        ("pcm", "audio/pcm", 0.9999),
    ],
    ids=["mp3", "opus", "aac", "flac", "wav", "pcm"],
)
def test_each_format_holds_the_whole_speech(speech, expected, format, media_type, least):
    reply = speech.create(model="tts-1", voice="alloy", input=TEXT, response_format=format, **SEED)
    pcm = decode_raw(reply.content, "s16le", 24_000) if format == "pcm" else decode(reply.content)
    assert reply.response.headers["content-type"] == media_type
    assert 0 <= len(pcm) - len(expected) < 2400
    assert likeness(pcm, expected) > least


@pytest.mark.parametrize("speed", [0.25, 4])
def test_openais_whole_range_of_speeds(speech, expected, speed):
    reply = speech.create(
        model="tts-1-hd", voice="nova", input=TEXT, response_format="wav", speed=speed, **SEED
    )
    assert len(decode(reply.content)) == pytest.approx(len(expected) / speed, rel=0.07)


def test_server_sent_events_own_names_and_instructions(speech, expected):
    with speech.with_streaming_response.create(
        model="gpt-4o-mini-tts",
        voice={"id": "en_US-ljspeech-medium"},
        input=TEXT,
        instructions="Whisper.",
        response_format="wav",
        stream_format="sse",
        **SEED,
    ) as reply:
        *deltas, done = [json.loads(line.removeprefix("data: ")) for line in reply.iter_lines() if line]
    assert reply.headers["x-voxtick-ignored"] == "instructions"
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert (done["type"], done["usage"]["output_tokens"]) == ("speech.audio.done", len(expected) // 1920)
    pcm = decode(b"".join(base64.b64decode(delta["audio"]) for delta in deltas))
    np.testing.assert_allclose(pcm, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "kind", "code", "param"),
    [
        ({"voice": "nobody"}, openai.NotFoundError, "unknown_voice", None),
        ({"model": "tts-10"}, openai.NotFoundError, "unknown_model", None),
        ({"speed": 5}, openai.BadRequestError, "bad_request", "speed"),
        ({"input": ""}, openai.BadRequestError, "bad_request", "input"),
        ({"response_format": "midi"}, openai.BadRequestError, "bad_request", "response_format"),
    ],
)
def test_errors_have_openais_shape(speech, changes, kind, code, param):
    with pytest.raises(kind) as error:
        speech.create(**{"model": "piper", "voice": "alloy", "input": TEXT} | changes)
    assert (error.value.code, error.value.param, error.value.type) == (code, param, "invalid_request_error")


def test_keys_and_the_list_of_models(piper_server):
    assert [model.id for model in client_of(piper_server).models.list()] == ["piper"]
    assert client_of(piper_server).models.retrieve("piper").object == "model"
    with pytest.raises(openai.AuthenticationError, match="send a valid key"):
        client_of(piper_server, "wrong").audio.speech.create(model="tts-1", voice="alloy", input=TEXT)


@pytest.mark.parametrize("format", ["mp3", "opus", "aac", "flac", "wav"])
def test_a_text_with_nothing_to_say_is_still_a_file(speech, format):
    assert not decode(
        speech.create(model="tts-1", voice="ash", input=" ", response_format=format).content
    ).any()


def test_a_request_for_a_whole_file_frees_its_slot_if_it_is_dropped(hum_server):
    body = json.dumps({"input": "word " * 39_000, "response_format": "flac"})
    with closing(HTTPConnection("127.0.0.1", hum_server.port)) as connection:
        connection.request("POST", "/v1/audio/speech", body, {"Authorization": f"Bearer {KEY}"})
        hum_server.wait_for(used=1)
    hum_server.wait_for(used=0)


@pytest.mark.parametrize("format", ["mp3", "opus", "aac", "wav", "pcm"])
def test_audio_streams_and_a_dropped_request_frees_its_slot(hum_server, format):
    """The text would take 13 minutes to make."""
    create = client_of(hum_server).audio.speech.with_streaming_response.create
    with create(model="tts-1", voice="alloy", input="word " * 39_000, response_format=format) as reply:
        chunks = reply.iter_bytes(8000)
        assert next(chunks) and hum_server.status()["slots"]["used"] == 1
    hum_server.wait_for(used=0)
