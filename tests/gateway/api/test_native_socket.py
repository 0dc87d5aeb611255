"""`/v1/stream` with real speech, from Piper."""

import base64
import json

import httpx
import msgpack
import numpy as np
import pytest
from support.listening import decode, decode_raw, word_error_rate
from support.serving import ADMIN, KEY, running_server
from websockets import InvalidStatus

from voxtick.engine.interface.slots import Flag

TEXT = "Thank you for calling. How can I help you today?"


@pytest.fixture
def socket(piper_server):
    with piper_server.native() as socket:
        yield socket
    piper_server.wait_for(used=0)


def test_deltas_in_and_frames_with_flags_and_the_clients_words_out(socket, piper_server):
    reply = socket.speak(["**Tha", "nks** 🙂 It’s $4", ".", "75.Bye"], language="en", seed=1)
    assert (
        socket.ready.items() >= {"type": "ready", "model": "piper", "voice": "en_US-ljspeech-medium"}.items()
    )
    assert reply.words == ["**Thanks**", "🙂", "It’s", "$4.75.Bye"]
    assert reply.spoken == "Thanks It's four dollars and seventy-five cents. Bye"
    assert [word["stop_s"] > word["start_s"] for word in reply.of_type("word")] == [True, False, True, True]
    assert reply[-1] == {"type": "done", "context": "c", "reason": "end"}
    frames = reply.of_type("audio")
    assert {len(frame["data"]) for frame in frames} == {2 * 1920}
    assert all(Flag.HAS_PCM | Flag.AR_STEP in Flag(frame["flags"]) for frame in frames)
    assert [Flag.IS_EOS in Flag(frame["flags"]) for frame in frames] == [False] * (len(frames) - 1) + [True]
    np.testing.assert_allclose(reply.pcm, piper_server.say(reply.spoken, seed=1).pcm, atol=1e-4)


def test_json_both_ways_with_the_key_in_the_query(piper_server):
    with piper_server.native(key=None, api_key=KEY, wire="json") as socket:
        for message in (
            {"type": "open", "seed": 1, "voice": None},
            {"type": "text", "text": "Hi \ud83d"},
            {"type": "text", "text": "\ude42"},
            {"type": "end"},
        ):
            socket.raw.send(json.dumps(message | {"context": 7}))
        reply = socket.until("done", 7)
    assert reply.words == ["Hi", "🙂"]
    data = b"".join(base64.b64decode(frame["data"]) for frame in reply.of_type("audio"))
    assert data == piper_server.speak("Hi", seed=1).data


@pytest.mark.parametrize(
    ("query", "status"), [({"key": None}, 401), ({"key": "no"}, 401), ({"wire": "xml"}, 400)]
)
def test_refusals_come_before_the_upgrade(piper_server, query, status):
    with pytest.raises(InvalidStatus) as refusal, piper_server.native(**query):
        pass
    assert refusal.value.response.status_code == status


def test_a_full_default_model_refuses_a_socket_only_while_no_other_model_has_room():
    options = ["--slots", 1, "--max-queue", 0, "--admin-key", ADMIN, "--flush-after-word", 600]
    with running_server("--model", "hum", *options) as server, server.native() as occupant:
        occupant.start("Hello ")
        server.wait_for(used=1)
        with pytest.raises(InvalidStatus, match="503"), server.native():
            pass
        assert server.load("spare", source="hum", slots=1).status_code == 200
        with server.native() as socket:
            assert socket.speak("Hi.", model="spare").words == ["Hi."]
            socket.start("Hi. ", "refused")
            assert socket.until("error", "refused")[-1]["code"] == "overloaded"


def test_the_voices_are_listed_for_those_with_a_key(piper_server):
    assert httpx.get(f"{piper_server.url}/v1/voices").status_code == 401
    listed = httpx.get(f"{piper_server.url}/v1/voices", headers={"Authorization": f"Bearer {KEY}"}).json()
    assert [(each["name"], each["language"]) for each in listed["voices"]] == [
        ("en_US-ljspeech-medium", "en-US")
    ]


def test_contexts_share_a_socket_and_keep_their_own_settings(socket):
    settings = [
        {},
        {"speed": 2, "language": ""},
        {"pronunciations": {"two": "tree"}, "language": "ja"},
        {"language": "fr", "sample_rate": 8000},
    ]
    for id, each in enumerate(settings):
        socket.send("open", id, seed=id, **each)
    for character in "One two 3.":
        for id in range(4):
            socket.send("text", id, text=character)
    for id in range(4):
        socket.send("end", id)
    replies = [socket.until("done", id) for id in range(4)]
    assert [reply.spoken for reply in replies] == [
        "One two three.",  # in the voice's language
        "One two 3.",
        "One tree 3.",
        "One two trois.",
    ]
    for id, each in enumerate(settings):
        assert replies[id].data == socket.speak("One two 3.", seed=id, **each).data


def test_a_flush_is_heard_in_full_and_the_context_speaks_on(socket, piper_server):
    texts = ["Let me check that.", "Your table is ready"]
    socket.start(texts[0], seed=1)
    socket.send("flush")
    first = socket.until("flushed").pcm
    assert piper_server.status()["slots"]["used"] == 0
    socket.send("text", text=texts[1])
    socket.send("end")
    reply = socket.until("done")
    assert reply.words == " ".join(texts).split()
    assert 0 <= reply.of_type("word")[4]["start_s"] - len(first) / 24_000 < 0.3
    assert word_error_rate(texts, [first, reply.pcm[len(first) :]]) == 0


def test_text_that_stalls_is_spoken_without_being_asked(socket):
    socket.start("Let me see, one moment.")
    reply = socket.until("word", count=5)
    assert reply.of_type("status") == [{"type": "status", "context": "c", "flags": Flag.MISSING_WORDS}]
    socket.send("end")
    assert not socket.until("done").of_type("flushed")


def test_whisper_reads_telephone_audio_opus_other_speeds_and_spelled_out_numbers(socket):
    def clip(text, encoding="pcm_s16le", sample_rate=24_000, **settings):
        data = socket.speak(text, encoding=encoding, sample_rate=sample_rate, seed=1, **settings).data
        return decode(data) if encoding == "opus" else decode_raw(data, encoding, sample_rate)

    clips = [clip(TEXT, "mulaw", 8000), clip(TEXT, "opus"), clip(TEXT, "alaw", 8000, speed=1.25)]
    priced = "That will be $4.75, and we open on March 5th."
    assert word_error_rate([TEXT] * 3 + [priced], [*clips, clip(priced, language="en")]) <= 0.05


@pytest.mark.parametrize("settings", [{}, {"speed": 0.5}, {"speed": 2}, {"encoding": "opus"}], ids=str)
def test_word_times_are_within_100_ms_of_the_onsets_after_pauses_and_flushes(socket, settings):
    socket.send("open", seed=1, **settings)
    for text in ('Good <break time="1s"/> morning', 'Dear <break time="0.6s"/> all'):
        socket.send("text", text=f'<break time="0.5s"/>{text}')
        socket.send("flush")
    socket.send("end")
    reply = socket.until("done")
    pcm = decode(reply.data) if "encoding" in settings else reply.pcm
    loud = np.flatnonzero(np.abs(pcm) > 0.02) / 24_000
    onsets = loud[np.diff(loud, prepend=-1) > 0.4 / settings.get("speed", 1)]
    assert [word["start_s"] for word in reply.of_type("word")] == pytest.approx(onsets.tolist(), abs=0.1)


@pytest.mark.parametrize("speed", [1, 1.5])
def test_cancel_tells_what_was_heard_and_nothing_follows(socket, piper_server, speed):
    socket.start(f"**Well,** {TEXT} " * 200, speed=speed)
    socket.until("audio", count=40)
    words = socket.contexts["c"].of_type("word")
    socket.send("cancel", played_s=words[3]["stop_s"])
    for late in ("cancel", "flush", "end"):
        socket.send(late)
    reply = socket.until("done")
    assert piper_server.status()["slots"]["used"] == 0
    assert socket.speak("Next.", "other").words == ["Next."]
    assert reply[-1] == {
        "type": "done",
        "context": "c",
        "reason": "cancel",
        "heard": "**Well,** Thank you for",
    }


def test_a_name_can_be_used_again_at_once(socket):
    expected = socket.speak("Second.", seed=1).data
    socket.start(TEXT * 20)
    socket.until("audio")
    socket.send("cancel", played_s=0)
    socket.start("Second.", seed=1)
    socket.send("end")
    assert socket.until("done")[-1]["heard"] == ""
    socket.contexts.clear()
    assert socket.until("done").data == expected


def test_an_empty_turn(socket):
    socket.send("open", encoding="opus")
    for kind in ("flush", "flush", "end"):
        socket.send(kind)
    assert [message["type"] for message in socket.until("done")] == ["flushed", "flushed", "done"]


OPEN = {"type": "open"}
BAD_CONTEXTS = [
    ([OPEN | {"voice": "nobody"}], "unknown_voice", "nobody"),
    ([OPEN | {"model": "other"}], "unknown_model", "piper"),
    ([OPEN | {"encoding": "mp3"}], "bad_request", "encoding"),
    ([OPEN | {"sample_rate": 96_000}], "bad_request", "sample_rate"),
    ([OPEN | {"sampleRate": 8000}], "bad_request", "sampleRate"),
    ([OPEN | {"speed": 2.1}], "bad_request", "speed"),
    ([OPEN | {"temperature": float("nan")}], "bad_request", "temperature"),
    ([OPEN | {"language": "Englsh"}], "bad_request", "not a language"),
    ([OPEN | {"keep_markup": ["thoughts"]}], "bad_request", "keep_markup"),
    ([OPEN | {"pronunciations": {"": "x"}}], "bad_request", "pronunciations"),
    ([OPEN | {"pronunciations": {str(key): "x" for key in range(2001)}}], "limit", "2000"),
    ([OPEN, OPEN], "bad_request", "already"),
    ([{"type": "text", "text": "Hi"}], "bad_request", "not open"),
    ([OPEN, {"type": "shout"}], "bad_request", "shout"),
    ([OPEN, {"type": ["text"]}], "bad_request", "bad message"),
    ([OPEN, {"type": "text", "text": 7}], "bad_request", "text"),
    ([OPEN, {"type": "tokens", "tokens": [-1]}], "bad_request", "tokens"),
    ([OPEN, {"type": "tokens", "tokens": [5]}], "bad_request", "Piper takes text"),
    ([OPEN, {"type": "codes", "codes": [[1]]}], "bad_request", "not a codec"),
    ([OPEN, {"type": "cancel", "played_s": "soon"}], "bad_request", "played_s"),
    (
        [OPEN, {"type": "text", "text": TEXT * 9}, {"type": "end"}, {"type": "text", "text": "x"}],
        "bad_request",
        "after the end",
    ),
    ([OPEN, {"type": "text", "text": "x" * 2001}], "limit", "2000"),
    ([OPEN, {"type": "text", "text": '<break time="31s"/>'}], "limit", "30 s"),
    ([OPEN, {"type": "text", "text": " " * 3_000_000}], "limit", "bytes"),
]


def test_a_bad_message_ends_its_context_and_no_other(socket):
    expected = socket.speak(TEXT, seed=1).data
    socket.start(TEXT[:23], seed=1)
    for id, (messages, _, _) in enumerate(BAD_CONTEXTS):
        for message in messages:
            socket.raw.send(msgpack.packb(message | {"context": id}))
    socket.send("text", text=TEXT[23:])
    socket.send("end")
    for id, (_, code, cause) in enumerate(BAD_CONTEXTS):
        error = socket.until("error", id)[-1]
        assert (error["code"], cause in error["message"]) == (code, True), error
        socket.send("text", id, text="on its way already ")
        socket.sync()
        assert socket.contexts[id][-1] is error
    assert socket.until("done").data == expected


def test_a_message_that_names_no_context_gets_an_error_and_the_socket_lives_on(socket):
    frames = [
        "",
        "{",
        "[]",
        "[" * 10**5,
        '{"type":"end"}',
        '{"context":true}',
        b"\xc1",
        b"\x91" * 5000,
        b"\x81\x90\x01",
    ]
    for frame in [*frames, json.dumps({"type": "open", "context": "x" * 257})]:
        socket.raw.send(frame)
    assert socket.speak("Hi").words == ["Hi"]
    socket.send("text", text="too late")
    errors = socket.until("error", None, count=len(frames) + 2).of_type("error")
    assert {error["code"] for error in errors} == {"bad_request"}
    assert "was done" in errors[-1]["message"]
