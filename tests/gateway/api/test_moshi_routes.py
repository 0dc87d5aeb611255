"""moshi-server's routes on a synthetic checkpoint, as Kyutai's and Unmute's clients use them."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import msgpack
import numpy as np
import pytest
import sphn
from safetensors.numpy import load_file
from support.listening import decode
from support.oracle import Oracle
from support.serving import KEY, TWO_CODEBOOKS, running_server
from websockets import InvalidStatus

TEXT = "The quick brown fox jumps over the lazy dog."


@pytest.fixture(scope="module")
def checkpoint(make_checkpoint):
    return make_checkpoint(**TWO_CODEBOOKS)


@pytest.fixture(scope="module")
def running(checkpoint):
    patient = ["--flush-after-word", 60, "--flush-after-sentence", 60, "--reserve-for", 60]
    options = ["--model", checkpoint, "--slots", 3, "--temperature", 0, "--fade", 0, *patient]
    # The tests fill all three slots, which a busy machine would not admit.
    with running_server(*options, overload=True) as server:
        yield server


@pytest.fixture
def server(running):
    yield running
    running.wait_for(used=0)


@pytest.fixture(scope="module")
def oracle(checkpoint):
    return Oracle(checkpoint)


def moshi_says(oracle, text, voice="default.wav", places=2):
    script = oracle.tts.prepare_script([text], padding_between=1)
    return oracle.generate([script], [oracle.attributes(voice, places)])[0]


@pytest.fixture(scope="module")
def expected(oracle):
    return np.ravel(moshi_says(oracle, TEXT).pcm)


def assert_close(pcm, expected):
    np.testing.assert_allclose(pcm, expected, atol=1e-4)


def test_words_in_give_moshis_audio_and_word_times(server, oracle):
    reply, heard = server.say(TEXT, voice="team/bob.wav"), moshi_says(oracle, TEXT, "team/bob.wav")
    assert reply.messages[0] == {"type": "Ready"}
    assert {message["type"] for message in reply.messages[1:]} == {"Audio", "Text"}
    assert {len(message["pcm"]) for message in reply.of_type("Audio")} == {1920}
    assert_close(reply.pcm, np.ravel(heard.pcm))
    assert reply.words == TEXT.split()
    starts = [step / 12.5 for step in heard.entry_steps]
    assert [word["start_s"] for word in reply.of_type("Text")] == pytest.approx(starts)
    assert [word["stop_s"] for word in reply.of_type("Text")[:-1]] == pytest.approx(starts[1:])
    assert reply.close_code == 1000


def test_text_frames_break_tags_and_the_zero_byte(server, oracle):
    text = 'We’ll meet (maybe) at 9:45 <break time="0.8s"/> or : never'
    with server.connect() as client:
        client.socket.send(text)
        client.socket.send(b"\0")
        reply = client.finish()
    with_commas = (
        'We’ll meet , maybe, at 9:45 <break time="0.8s"/> or , never'  # for the brackets and the colon
    )
    assert_close(reply.pcm, np.ravel(moshi_says(oracle, with_commas).pcm))
    assert reply.words == ["We’ll", "meet", "(maybe)", "at", "9:45", "or", ":", "never"]


def test_a_tag_or_a_price_may_span_messages_and_a_long_pause_is_shortened(server, oracle):
    reply = server.say('Pay $5 million <break time="99s"/>', language="en", paced=False)
    assert_close(reply.pcm, np.ravel(moshi_says(oracle, 'Pay five million dollars <break time="10s"/>').pcm))
    assert reply.words == ["Pay", "$5", "million"]


def test_a_text_longer_than_one_push_to_the_engine(server, oracle):
    text = " ".join(["a", "to", "in"] * 25)
    reply = server.say(text)
    assert_close(reply.pcm, np.ravel(moshi_says(oracle, text).pcm))
    assert reply.words == text.split()


def test_bare_pcm(server, expected):
    assert_close(np.frombuffer(b"".join(server.say(TEXT, format="Pcm").messages), "<f4"), expected)


def test_ogg_opus_is_the_default_and_both_kinds_hold_the_same_whole_file(server, expected):
    bare = server.say(TEXT, format=None).messages
    packed = server.say(TEXT, format="OggOpusMessagePack")
    assert packed.messages[0] == {"type": "Ready"}
    assert packed.words == TEXT.split()
    for chunks in (bare, [message["data"] for message in packed.of_type("OggOpus")]):
        assert all(chunk.startswith(b"OggS") for chunk in chunks)
        assert len(decode(b"".join(chunks))) == len(expected)
        reader = sphn.OpusStreamReader(24_000)  # Kyutai's decoder
        assert sum(len(reader.append_bytes(chunk)) for chunk in chunks) >= len(expected)


def test_an_inline_voice_may_come_before_ready_is_read(server, oracle):
    voice = load_file(oracle.voices["team/alice.wav"])["speaker_wavs"]
    with server.connect() as client:
        client.send(type="Voice", embeddings=voice.ravel().tolist(), shape=voice.shape)
        client.say(TEXT)
        assert_close(client.finish().pcm, np.ravel(moshi_says(oracle, TEXT, "team/alice.wav", places=1).pcm))


def test_an_unknown_voice_is_the_default_with_a_warning(server, expected):
    reply = server.say(TEXT, voice="../no\nbody")
    assert reply.messages[0]["warning"].startswith(r"unknown voice '../no\nbody': using 'default.wav'")
    assert reply.messages[0]["warning"] in server.log
    assert_close(reply.pcm, expected)


def test_sampling_settings_are_honoured_but_not_cfg_alpha(server, expected):
    def say(**query):
        return server.say("One two three.", **query).pcm[: 5 * 1920].round(3).tolist()

    assert say(temperature=0.8, seed=1) == say(temperature=0.8, seed=1) != say(temperature=0.8, seed=2)
    assert say(temperature=0.8) != say(temperature=0.8)
    assert say(temperature=0.8, seed=1) != say(temperature=0.8, seed=1, top_k=3)
    assert_close(server.say(TEXT, cfg_alpha=1.5, max_seq_len=100).pcm, expected)


def test_cfg_alpha_is_honoured_if_configured(checkpoint):
    with running_server(
        "--model", checkpoint, "--temperature", 0, "--fade", 0, "--honor-cfg-alpha"
    ) as server:
        assert_close(
            server.say(TEXT, cfg_alpha=1.5).pcm, np.ravel(moshi_says(Oracle(checkpoint, 1.5), TEXT).pcm)
        )
        assert "one of 1.0, 1.5" in server.say(TEXT, cfg_alpha=1.7).messages[-1]["message"]
        assert server.say(TEXT).close_code == 1000


@pytest.mark.parametrize("text", ["", "( )"])
def test_a_stream_with_nothing_to_say_closes_cleanly(server, text):
    reply = server.say(text)
    assert (reply.words, len(reply.pcm), reply.close_code) == (text.split(), 0, 1000)


def test_keys(server):
    assert server.say("Hi", key=None, auth_id=KEY).close_code == 1000
    for wrong in ({"key": None}, {"key": "wrong"}, {"key": None, "auth_id": "clé"}):
        with pytest.raises(InvalidStatus) as refusal:
            server.say("Hi", **wrong)
        assert refusal.value.response.status_code == 401
    assert httpx.post(f"{server.url}/api/tts_streaming", json={"text": "Hi"}).status_code == 401
    assert KEY not in server.log


@pytest.mark.parametrize(
    "query",
    [{"format": "Mp3"}, {"seed": -1}, {"temperature": "nan"}, {"top_k": "x"}, {"language": "x"}],
    ids=str,
)
def test_a_bad_query_is_refused_by_name(server, query):
    with pytest.raises(InvalidStatus) as refusal:
        server.say("Hi", **query)
    assert refusal.value.response.status_code == 400
    assert next(iter(query)) in json.loads(refusal.value.response.body)["message"]


def test_a_full_server_says_so_instead_of_ready_and_closing_makes_room(server):
    with server.connect() as first, server.connect() as second:
        with server.connect() as third:
            third.say(TEXT * 20, end=False)
            third.receive_until(type="Audio")
            assert first.receive() == second.receive() == {"type": "Ready"}
            with server.connect() as fourth:
                (refusal,) = fourth.finish().messages
            assert (refusal["type"], refusal["message"]) == ("Error", "no free channels")
        server.wait_for(used=2)
        assert server.say("Hi").close_code == 1000


def voice(values, shape):
    return msgpack.packb({"type": "Voice", "embeddings": values, "shape": shape})


BAD_MESSAGES = [
    ([b"\xc1"], "msgpack"),
    ([b""], "msgpack"),
    ([b"\x91" * 5000], "msgpack"),
    ([b"\x81\x90\x01"], "msgpack"),
    ([b"\x82\xa4type\xa4Text\xa4text\xa1\xff"], "msgpack"),
    ([msgpack.packb([1, 2])], "bad message"),
    ([msgpack.packb({"type": "Shout"})], "Shout"),
    ([msgpack.packb({"type": ["Text"]})], "bad message"),
    ([msgpack.packb({"type": "Text", "text": 7})], "text"),
    (["x" * 2001], "limit is 2000"),
    (["word " * 50_000], "200000 characters"),
    (["Hello there my friend", b"\0", "more"], "after the end"),
    (["Hello", voice([0.0] * 64_000, [1, 512, 125])], "before the text"),
    ([voice([0.0] * 64_000, [512, 125])], "shape [1, 512, 125]"),
    ([voice([0.0] * 10, [1, 512, 125])], "cannot have 10 values"),
    ([voice([0.0], [-1, -1])], "shape"),
    ([voice([float("inf")] * 64_000, [1, 512, 125])], "finite"),
    ([voice(["x"] * 64_000, [1, 512, 125])], "embeddings"),
]


def test_a_bad_message_ends_its_client_and_changes_no_one_elses_audio(server, expected):
    with server.connect() as bystander:
        words = TEXT.split()
        for frames, cause in BAD_MESSAGES:
            bystander.say(words.pop(0) if words else "", end=False)
            with server.connect() as client:
                for frame in frames:
                    client.socket.send(frame)
                reply = client.finish()
            assert reply.messages[-1]["type"] == "Error"
            assert cause in reply.messages[-1]["message"]
            assert reply.close_code == 1008
        bystander.send(type="Eos")
        assert_close(bystander.finish().pcm, expected)


def test_bare_formats_get_the_error_in_the_close_frame(server):
    with server.connect(format="Pcm") as client:
        client.send(type="é" * 300)
        reply = client.finish()
    assert (reply.messages, reply.close_code) == ([], 1008)
    assert reply.close_reason.startswith("bad message")


def test_post_streams_a_wav_and_waits_for_a_slot(server, expected):
    with ThreadPoolExecutor() as pool:
        with server.connect(), server.connect(), server.connect():
            posted = pool.submit(server.post, json={"text": TEXT, "voice": "default.wav"})
            server.wait_for(used=3, queued=1)
        response = posted.result()
    assert response.headers["content-type"] == "audio/wav"
    assert_close(decode(response.content), expected)


def test_a_dropped_post_frees_its_slot(server):
    url = f"{server.url}/api/tts_streaming?auth_id={KEY}"
    with httpx.stream("POST", url, json={"text": "word " * 30_000}) as response:
        chunks = response.iter_bytes()
        assert next(chunks).startswith(b"RIFF")
        server.wait_for(used=1)
    server.wait_for(used=0)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "JSON"),
        (b"{}", 400, "text"),
        (b" " * 3_000_000, 413, "larger"),
        (b'{"text":"%s"}' % (b"x" * 3000), 413, "word"),
    ],
    ids=["broken", "empty", "huge", "long word"],
)
def test_a_bad_post_gets_a_json_error(server, body, status, cause):
    response = server.post(content=body)
    assert response.status_code == response.json()["statusCode"] == status
    assert response.json().keys() == {"statusCode", "message", "error"}
    assert cause in response.json()["message"]


def test_status_routes_need_no_key(server, checkpoint):
    assert httpx.get(f"{server.url}/readyz").status_code == 200
    assert httpx.get(f"{server.url}/api/build_info").json()["name"] == "voxtick"
    assert httpx.get(f"{server.url}/api/modules_info").json()[0]["total_slots"] == "3"
    assert httpx.get(f"{server.url}/nothing").json()["statusCode"] == 404
    status = server.status()
    assert status["workers"][0].pop("pid") != server.process.pid
    assert isinstance(status["workers"][0].pop("path"), str)
    worker = {"model": checkpoint.name, "device": "cpu", "state": "serving", "restarts": 0, "degraded": None}
    assert status == {
        "slots": {"total": 3, "used": 0},
        "capacity": 3,
        "queued": 0,
        "sockets": status["sockets"],
        "draining": False,
        "workers": [worker | {"slots": {"total": 3, "used": 0}}],
    }
