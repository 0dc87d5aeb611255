"""ElevenLabs' dialect, through ElevenLabs' own package where that can show it."""

import base64
import io
import select
import socket as sockets
import ssl
import threading
import wave
from contextlib import ExitStack, suppress
from itertools import pairwise

import numpy as np
import pytest
import trustme
from elevenlabs import ElevenLabs, VoiceSettings
from elevenlabs.core import ApiError
from support.listening import decode
from support.serving import KEY
from websockets import InvalidStatus

TEXT = ' It costs  $4.75 <break time="0.4s" />\n**today**, 你好。再见.'
VOICE, MODEL = "JBFqnCBsd6RMkjVDRZzb", {"model_id": "eleven_flash_v2_5", "language_code": "en"}
MANY = f"/v1/text-to-speech/{VOICE}/multi-stream-input?output_format=pcm_24000"
ONE = f"/v1/text-to-speech/{VOICE}/stream-input?output_format=pcm_24000"


def speech_of(server, key=KEY):
    return ElevenLabs(api_key=key, base_url=server.url).text_to_speech


def audio_of(messages):
    return b"".join(base64.b64decode(each["audio"] or "") for each in messages)


@pytest.mark.parametrize(
    ("format", "native"),
    [
        ("pcm_16000", {"sample_rate": 16_000}),
        ("ulaw_8000", {"encoding": "mulaw", "sample_rate": 8000}),
        ("alaw_8000", {"encoding": "alaw", "sample_rate": 8000}),
    ],
)
def test_plain_formats_are_the_native_audio(server, format, native):
    expected = server.speak(TEXT, language="en", **native).data
    for route in (speech_of(server).convert, speech_of(server).stream):
        assert b"".join(route(VOICE, text=TEXT, output_format=format, **MODEL)) == expected


@pytest.mark.parametrize(("format", "bit_rate"), [(None, 128), ("mp3_22050_32", 32), ("opus_48000_96", 96)])
def test_compressed_formats(server, format, bit_rate):
    settings = VoiceSettings(stability=0.5, speed=0.8)
    data = b"".join(
        speech_of(server).convert(VOICE, text="word " * 10, output_format=format, voice_settings=settings)
    )
    seconds = len(decode(data)) / 24_000
    assert seconds == pytest.approx(41 * 0.08 / 0.8, abs=0.12)
    assert 8 * len(data) / seconds / 1000 == pytest.approx(bit_rate, rel=0.3)


def test_both_routes_time_the_very_characters_of_the_text(server):
    expected = server.speak(TEXT, language="en")
    whole = speech_of(server).convert_with_timestamps(VOICE, text=TEXT, output_format="wav_24000", **MODEL)
    lines = list(
        speech_of(server).stream_with_timestamps(VOICE, text=TEXT, output_format="pcm_24000", **MODEL)
    )
    with wave.open(io.BytesIO(base64.b64decode(whole.audio_base_64))) as file:
        assert (file.getnframes(), file.readframes(10**6)) == (len(expected.pcm), expected.data)
    assert b"".join(base64.b64decode(line.audio_base_64) for line in lines) == expected.data

    def joined(parts):
        lists = [each.dict().values() for each in parts if each]
        return [[value for part in column for value in part] for column in zip(*lists, strict=True)]

    characters, starts, ends = joined([whole.alignment])
    assert [characters, starts, ends] == joined(line.alignment for line in lines)
    assert "".join(characters) == TEXT
    assert all(a <= b for a, b in pairwise(np.ravel([starts, ends], "F")))
    assert ends[-1] == len(expected.pcm) / 24_000
    for word in expected.of_type("word"):
        assert starts[TEXT.index(word["text"])] == word["start_s"]
    assert "".join(whole.normalized_alignment.characters).startswith("It costs four dollars")


@pytest.fixture
def secure_url(server, tmp_path, monkeypatch):
    """The SDK's websocket always uses TLS, so this stands in front of the server for one connection."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))

    def relay():
        with listener.accept()[0] as near, sockets.create_connection(("127.0.0.1", server.port)) as far:
            while data := (source := select.select([near, far], [], [])[0][0]).recv(2**16):
                (far if source is near else near).sendall(data)

    with context.wrap_socket(sockets.create_server(("127.0.0.1", 0)), server_side=True) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield f"https://127.0.0.1:{listener.getsockname()[1]}"


def test_the_sdks_socket(secure_url):
    speech = ElevenLabs(api_key=KEY, base_url=secure_url).text_to_speech
    data = b"".join(speech.convert_realtime("team/alice", text=iter(["One t", "wo, three."])))
    assert len(decode(data)) / 24_000 == pytest.approx(13 * 0.08, abs=0.06)


def test_the_sdk_shows_our_errors(server, secure_url):
    with pytest.raises(ApiError, match="send a valid key"):
        next(speech_of(server, "wrong").convert(VOICE, text=TEXT))
    with pytest.raises(ApiError, match="output_format is 'mp3'") as refusal:
        next(speech_of(server).convert(VOICE, text=TEXT, output_format="mp3"))
    assert refusal.value.body["detail"]["status"] == "bad_request"
    with pytest.raises(ApiError, match="at most 40000 characters"):
        speech_of(server).convert_with_timestamps(VOICE, text="a " * 20_001)
    with pytest.raises(ApiError, match="unknown voice 'nobody'"):
        speech = ElevenLabs(api_key=KEY, base_url=secure_url).text_to_speech
        next(speech.convert_realtime("ghost", text=iter(["Hello."])))


@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_sockets_times_count_from_the_last_alignment_or_from_the_start(dial, is_absolute):
    with dial(f"{MANY}&auto_mode=true&sync_alignment={is_absolute}") as socket:
        socket.send(text=" ", context_id="a")
        for sentence in ("One two.", 'Three <break time="0.4s"/> four.'):
            socket.send(text=sentence, flush=True, context_id="a")
        socket.send(text="", flush=True, context_id="a")
        socket.send(close_context=True, context_id="a")
        *messages, last = socket.until(isFinal=True)
    assert last == {"audio": None, "isFinal": True, "contextId": "a"}
    assert len(audio_of(messages)) == (16 + 5 + 1) * 3840  # one segment
    origin, text, starts = 0, "", []
    for times in filter(None, (each["alignment"] for each in messages)):
        text += "".join(times["chars"])
        starts += [origin + each for each in times["charStartTimesMs"]]
        origin = 0 if is_absolute else starts[-1] + times["charDurationsMs"][-1]
    assert text == "One two. Three four. "
    assert [starts[text.index(word)] for word in text.split()] == [0, 320, 640, 1360]
    assert all(each["alignment"] == each["normalizedAlignment"] for each in messages)


@pytest.mark.parametrize("format", ["mp3_22050_32", "mp3_44100_128"])
def test_a_flush_pushes_all_the_speech_out_of_the_mp3_encoder(dial, format):
    with dial(MANY.replace("pcm_24000", format) + "&sync_alignment=true") as socket:
        socket.send(text="One two.", flush=True)
        data = b""
        while len(data) < 1000 or len(decode(data, format="mp3")) < 9 * 1920:
            data += audio_of([socket.receive()])  # It would wait for ever for what the encoder held back.
        socket.send(text="Three.", flush=True, close_context=True)
        rest = socket.until(isFinal=True, contextId=None)
    start = next(each["alignment"] for each in rest if each["alignment"])["charStartTimesMs"][0]
    pcm = decode(data + audio_of(rest))
    onset = 20_000 + np.flatnonzero(np.abs(pcm[20_000:]) > 0.005)[0]
    assert 0 <= onset / 24 - start < 70  # MP3 itself is late by 1,105 samples.


@pytest.mark.parametrize("closings", [[], [{"flush": True}, {"close_context": True}]], ids=["early", "late"])
def test_a_close_in_mid_text_or_a_second_one_is_a_barge_in(dial, server, closings):
    with dial(MANY) as socket:
        socket.send(text="word " * 19_000, context_id="a")
        socket.receive()
        for message in (*closings, {"close_context": True}):
            socket.send(context_id="a", **message)
        socket.until(isFinal=True, contextId="a")
        server.wait_for(used=0)
        for idle in ({"close_context": True, "context_id": "never"}, {"text": ""}):
            socket.send(**idle)
        socket.send(text="Bye.", flush=True, context_id="b")
        socket.send(close_socket=True)
        messages = socket.until_closed()
    assert {each["contextId"] for each in messages} == {"b"}
    assert (len(audio_of(messages)), socket.raw.close_code) == (5 * 3840, 1000)


@pytest.mark.parametrize("field", ["xi_api_key", "xi-api-key"])
def test_the_key_may_come_in_the_first_message(dial, field):
    with dial(ONE, {}) as socket:
        socket.send(text=" ", **{field: KEY})
        socket.send(text="Hello " + " " * 90_000)
        socket.send(text="")
        assert len(audio_of(socket.until_closed())) == 5 * 3840
    assert socket.raw.close_code == 1000


def test_a_socket_without_a_key_gets_nothing(dial, server):
    with ExitStack() as stack:
        silent, large = (stack.enter_context(dial(MANY, {})) for _ in range(2))
        for path, message in ((ONE, {"xi_api_key": "wrong"}), (MANY, {}), (ONE, {"xi_api_key": 5})):
            with dial(path, {}) as socket:
                socket.send(text="Hello.", flush=True, **message)
                assert ["send a valid key" in each["error"] for each in socket.until_closed()] == [True]
            assert socket.raw.close_code == 1008
        with suppress(OSError):
            large.send(text=" " * 90_000, xi_api_key=KEY)
        assert not audio_of(large.until_closed())
        assert "65536 bytes" in large.raw.close_reason
        assert "no key came" in silent.until_closed()[0]["error"]
    with pytest.raises(InvalidStatus, match="401"), dial(ONE, {"xi-api-key": "wrong"}):
        pass
