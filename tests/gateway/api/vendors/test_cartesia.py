"""Cartesia's dialect, through Cartesia's own package where that can show it."""

import base64
import io
from datetime import datetime

import cartesia
import numpy as np
import pytest
import soundfile
from support.listening import decode
from support.serving import KEY

TEXT = "It costs $4.75 today."
PCM = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": 24_000}
STOCK = {"model_id": "sonic-3", "voice": {"mode": "id", "id": "a0e99841-438c"}, "language": "en"}


def client_of(server, key=KEY):
    socket_url = server.url.replace("http", "ws")
    return cartesia.Cartesia(api_key=key, base_url=server.url, websocket_base_url=socket_url, max_retries=0)


def audio_of(messages):
    return b"".join(base64.b64decode(each["data"]) for each in messages if each["type"] == "chunk")


def words_of(messages):
    return [word for each in messages for word in each.get("word_timestamps", {}).get("words", ())]


@pytest.mark.parametrize(
    ("encoding", "ours", "subtype"),
    [
        ("pcm_s16le", "pcm_s16le", "PCM_16"),
        ("pcm_f32le", "pcm_f32le", "FLOAT"),
        ("pcm_mulaw", "mulaw", "ULAW"),
        ("pcm_alaw", "alaw", "ALAW"),
    ],
)
def test_bytes_are_the_native_audio_and_a_wav_file_has_its_length(server, encoding, ours, subtype):
    expected = server.speak(TEXT, language="en", encoding=ours, sample_rate=44_100).data
    raw, wav = (
        client_of(server)
        .tts.generate(
            transcript=TEXT,
            output_format={"container": container, "encoding": encoding, "sample_rate": 44_100},
            **STOCK,
        )
        .read()
        for container in ("raw", "wav")
    )
    assert raw == expected == wav[44:]
    assert int.from_bytes(wav[40:44], "little") == len(raw)
    file = soundfile.info(io.BytesIO(wav))
    assert (file.samplerate, file.subtype) == (44_100, subtype)


def test_a_speed_is_honoured_or_named_as_ignored(server):
    usual, fast, number = (
        server.http("POST", "/tts/bytes", json={"transcript": TEXT, "speed": each})
        for each in ("normal", "Fast", 0.5)
    )
    assert len(fast.content) < len(usual.content) == len(number.content)
    assert [each.headers.get("x-voxtick-ignored") for each in (usual, fast, number)] == [None, None, "speed"]


def test_mp3_has_the_bit_rate_and_speed_that_were_asked_for(server):
    reply = client_of(server).tts.generate(
        transcript="word " * 10,
        output_format={"container": "mp3", "sample_rate": 44_100, "bit_rate": 192_000},
        generation_config={"speed": 1.5, "emotion": "calm"},
        **STOCK,
    )
    seconds = len(decode(data := reply.read())) / 24_000
    assert seconds == pytest.approx(41 * 0.08 / 1.5, abs=0.1)
    assert 8 * len(data) / seconds == pytest.approx(192_000, rel=0.03)
    assert reply.headers["x-voxtick-ignored"] == "generation_config.emotion"


@pytest.mark.parametrize("is_normalized", [False, True])
def test_server_sent_events(server, is_normalized):
    expected = server.speak(TEXT, language="en")
    *events, done = client_of(server).tts.generate_sse(
        transcript=TEXT,
        output_format=PCM,
        add_timestamps=True,
        use_normalized_timestamps=is_normalized,
        context_id="mine",
        **STOCK,
    )
    assert (done.type, done.context_id) == ("done", "mine")
    assert b"".join(each.audio for each in events if each.type == "chunk") == expected.data
    times = [each.word_timestamps for each in events if each.type == "timestamps"]
    assert [(*each.words, *each.start, *each.end) for each in times] == [
        (word["spoken" if is_normalized else "text"], word["start_s"], word["stop_s"])
        for word in expected.of_type("word")
    ]


def test_the_sdks_socket_carries_on_after_a_cancel_and_numbers_its_flushes(server):
    with client_of(server).tts.websocket_connect() as connection:
        cut = connection.context(**STOCK)
        cut.push("word " * 5000)
        assert next(cut.receive()).type == "chunk"
        cut.cancel()
        cut.no_more_inputs()

        turn = connection.context("turn", add_timestamps=True, **STOCK)
        turn.push("One tw")
        turn.push("o.", flush=True)
        turn.push("Three.")
        turn.no_more_inputs()
        events = [each for each in turn.receive() if each.context_id == "turn"]
    assert [word for each in events if each.type == "timestamps" for word in each.word_timestamps.words] == [
        "One",
        "two.",
        "Three.",
    ]
    assert [each.flush_id for each in events if each.type == "flush_done"] == [1]
    for flush_id, frames in ((1, 9), (2, 5)):
        audio = b"".join(each.audio for each in events if each.type == "chunk" and each.flush_id == flush_id)
        assert len(np.frombuffer(audio, "<f4")) == frames * 0.08 * 44_100
    assert events[-1].type == "done"


def test_sentences_without_spaces_and_tags(dial):
    with dial("/tts/websocket", {"X-API-Key": KEY}) as socket:
        for text in (
            "Hello there",
            '<emotion value="sad" /><speed ratio="1.2"/>Bye <volume ratio="2" />now',
            "",
        ):
            socket.send(
                context_id="a",
                transcript=text,
                continue_=bool(text),
                max_buffer_delay_ms=0,
                add_timestamps=True,
                use_normalized_timestamps=True,
            )
        assert words_of(socket.until(type="done")) == ["Hello", "there", "Bye", "now"]


def test_a_failed_context_says_so_once_and_its_id_can_be_used_again(dial):
    with dial(f"/tts/websocket?access_token={KEY}", {}) as socket:
        for text in ("One ", "two ", "three."):
            socket.send(context_id="a", transcript=text, voice="ghost", continue_=text != "three.")
        socket.send(context_id="a", transcript="Again.", add_timestamps=True)
        error, *rest = socket.until(type="done")
        assert (error["type"], error["done"], error["status_code"]) == ("error", False, 404)
        assert "nobody" in error["message"]
        assert words_of(rest) == ["Again."]

        socket.send(context_id="a", transcript="")  # a late end
        socket.send(context_id="empty turn", transcript=" ")
        assert socket.receive() == {
            "type": "done",
            "done": True,
            "status_code": 200,
            "context_id": "empty turn",
        }


def test_contexts_that_are_never_ended_make_room_for_new_ones(dial):
    with dial("/tts/websocket") as socket:
        for id in "abcde":
            socket.send(context_id=id, transcript="Hi.", flush=True, continue_=True)
            messages = socket.until(type="flush_done", context_id=id)
            assert len(audio_of(messages)) == 5 * 3840
        assert (messages[0]["type"], messages[0]["context_id"]) == ("done", "a")


def test_the_sdk_shows_our_errors(server):
    with pytest.raises(cartesia.AuthenticationError, match="send a valid key"):
        client_of(server, "wrong").tts.generate(transcript=TEXT, output_format=PCM, **STOCK)
    with pytest.raises(cartesia.BadRequestError, match=r"output_format\.sample_rate"):
        client_of(server).tts.generate(transcript=TEXT, output_format=PCM | {"sample_rate": 5}, **STOCK)
    with client_of(server).tts.websocket_connect() as connection:
        turn = connection.context(output_format=PCM | {"container": "wav"}, **STOCK)
        turn.push(TEXT)
        assert ["only /tts/bytes" in each.error for each in turn.receive()] == [True]


def test_a_voice_has_the_fields_that_version_2_of_the_sdk_requires(server):
    (voice,) = server.http("GET", "/voices/").json()["data"]
    assert {"id", "is_owner", "name", "description", "created_at", "language"} <= set(voice)
    assert datetime.fromisoformat(voice["created_at"]).tzinfo
