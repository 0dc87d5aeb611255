"""Codecs as served models, and in the command."""

import io
import json
import os
import signal
import threading
import wave
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.coding import KANI, error, flat_ids, random_codes, sound
from support.examples import run_example
from support.listening import decode
from support.serving import ADMIN, KEY, VOXTICK, run, running_server, wait_until
from support.voice_files import encoded, talk
from websockets import InvalidStatus

from voxtick.gateway.audio.converter import Converter
from voxtick.gateway.audio.encoding import AudioWriter
from voxtick.gateway.audio.format import AudioFormat

EXACT = {"encoding": "pcm_f32le", "sample_rate": 22_050}
STEP = 1 / 32767  # of 16-bit audio


@pytest.fixture(scope="module")
def server(codec_file, tmp_path_factory):
    limits = [
        "--flush-after-word",
        0.05,
        "--flush-after-sentence",
        0.05,
        "--max-queued-text",
        500,
        "--max-encode",
        3,
    ]
    access = ["--admin-key", ADMIN, "--model-root", tmp_path_factory.getbasetemp()]
    options = ["--model", codec_file(KANI), "--name", "kani", "--slots", 3, *limits, *access]
    # The tests hold one context open while another is decoded, which a busy machine would not admit.
    with running_server(*options, overload=True) as server:
        yield server


@pytest.fixture(scope="module")
def kani(codec_named):
    return codec_named(KANI)


def send(socket, codes, context="c"):
    socket.send("codes", context, codes=codes.T.tolist() if codes.ndim == 2 else codes.tolist())


def floats(messages):
    return np.frombuffer(messages.data, "<f4").copy()


def audio_file(pcm, rate, container="wav", codec="pcm_f32le"):
    writer = AudioWriter(data := io.BytesIO(), container, codec, rate)
    writer.write(pcm.numpy())
    writer.close()
    return data.getvalue()


def test_more_streams_than_slots_each_get_their_exact_audio(server, kani):
    clips = [random_codes(kani, frames, frames) for frames in (70, 1, 9, 16, 5)]
    before = server.metric("voxtick_audio_seconds_total", model="kani")
    with server.native() as socket:
        for id, codes in enumerate(clips):
            socket.send("open", id, **EXACT)
            for part in flat_ids(codes).split(3) if id % 2 else codes.split(id + 1, 1):
                send(socket, part, id)
            socket.send("end", id)
        for id, codes in enumerate(clips):
            assert error(floats(socket.until("done", id)), kani.decode(codes)) < 1e-4
    server.wait_for(used=0)
    assert server.metric("voxtick_audio_seconds_total", model="kani") - before == pytest.approx(101 * 0.08)


def test_no_frame_is_held_back_and_neither_a_stall_nor_a_flush_leaves_a_seam(server, kani):
    codes = random_codes(kani, 7)
    with server.native() as socket, server.native() as other:
        socket.send("open", id_offset=5, **EXACT)
        socket.send("flush")
        send(socket, codes[:, :2])
        assert len(socket.until("status").of_type("audio")) == 2
        other.send("open")
        send(other, random_codes(kani, 40))  # This outlasts the wait after which text would be flushed.
        other.until("status")
        send(socket, flat_ids(codes[:, 2:], 5)[:10])
        socket.send("flush")
        assert len(socket.until("flushed", count=2).of_type("audio")) == 4
        send(socket, flat_ids(codes[:, 2:], 5)[10:])
        socket.until("audio", count=7)
        socket.send("end")
        assert error(floats(socket.until("done")), kani.decode(codes)) < 1e-4


@pytest.mark.parametrize(
    ("encoding", "rate", "speed"), [("pcm_s16le", None, 1), ("mulaw", 8000, 1), ("pcm_s16le", 16_000, 1.5)]
)
def test_audio_is_converted_whole_even_if_the_end_comes_late(server, kani, encoding, rate, speed):
    codes = random_codes(kani, 10)
    with server.native() as socket:
        socket.send("open", encoding=encoding, sample_rate=rate, speed=speed)
        send(socket, codes)
        socket.until("status")
        socket.send("end")
        data = socket.until("done").data
    whole = Converter(AudioFormat(encoding, rate or 24_000, speed), 22_050).convert(
        kani.decode(codes).numpy(), True, True
    )
    samples = (
        np.frombuffer(each, "u1" if encoding == "mulaw" else "<i2").astype(int) for each in (data, whole)
    )
    got, expected = samples
    assert len(got) == pytest.approx(0.8 * (rate or 24_000) / speed, rel=0.03 * (speed != 1))
    if speed == 1:
        assert (np.abs(got - expected) <= 1).mean() > 0.999


def test_opus_is_one_whole_file(server, kani):
    with server.native() as socket:
        socket.send("open", encoding="opus")
        send(socket, codes := random_codes(kani, 10))
        socket.until("status")
        socket.send("end")
        heard = decode(socket.until("done").data, 22_050)
    assert len(heard) == pytest.approx(17_640, abs=2)
    assert np.corrcoef(heard[:17_000], kani.decode(codes)[:17_000])[0, 1] > 0.5


@pytest.mark.parametrize(
    ("message", "code", "cause"),
    [
        ({"codes": [[0] * 4, [0, 0, 4032, 0]]}, "bad_request", "frame 4, codebook 2: 4032 is outside"),
        ({"codes": [[0] * 4, [0] * 3]}, "bad_request", "frame 4, codebook 3: it is missing"),
        ({"codes": [[0] * 9] * 4}, "bad_request", "frame 3, codebook 4: it does not exist"),
        ({"codes": [[0, 0.5, 0, 0]]}, "bad_request", "frame 3, codebook 1"),
        ({"codes": [64402]}, "bad_request", "frame 3, codebook 0: the id 64402"),
        ({"codes": "1 2 3 4"}, "bad_request", "codes"),
        ({"codes": [[0] * 4] * 600}, "limit", "500 frames"),
        ({"text": "Hello."}, "bad_request", "is a codec"),
    ],
)
def test_bad_input_ends_only_its_own_stream(server, kani, message, code, cause):
    codes = random_codes(kani, 6)
    with server.native() as socket:
        for context in ("bad", "good"):
            socket.send("open", context, **EXACT)
            send(socket, codes[:, :3], context)
        socket.send(next(iter(message)), "bad", **message)
        send(socket, codes[:, 3:], "good")
        socket.send("end", "good")
        failure = socket.until("error", "bad")[-1]
        assert failure["code"] == code and cause in failure["message"]
        assert error(floats(socket.until("done", "good")), kani.decode(codes)) < 1e-4
    server.wait_for(used=0)


def test_half_a_frame_at_the_end_is_reported_after_the_whole_ones(server, kani):
    with server.native() as socket:
        socket.send("open", **EXACT)
        send(socket, flat_ids(codes := random_codes(kani, 5))[:-1])
        socket.send("end")
        messages = socket.until("error")
    assert "frame 4, codebook 3: its id is missing" in messages[-1]["message"]
    assert error(floats(messages), kani.decode(codes[:, :4])) < 1e-4


def test_cancel_frees_the_slot(server, kani):
    with server.native() as socket:
        socket.send("open")
        send(socket, random_codes(kani, 400))
        socket.until("audio")
        socket.send("cancel")
        assert socket.until("done")[-1]["reason"] == "cancel"
        server.wait_for(used=0)
        socket.send("open", "empty")
        socket.send("end", "empty")
        assert socket.until("done", "empty") == [{"type": "done", "reason": "end", "context": "empty"}]


JUNK = st.recursive(
    st.sampled_from([0, 1, 4031, 4032, -1, 64410, 68442, 2**63, 0.5, True, None, "1", {}]),
    st.lists,
    max_leaves=9,
)
FRAMES = st.lists(st.lists(st.integers(0, 4031), min_size=4, max_size=4), max_size=2)


@settings(max_examples=40)
@given(st.lists(FRAMES | JUNK | st.sampled_from(["flush", "end"]), max_size=5))
def test_any_codes_get_an_answer(server, inputs):
    with server.native() as socket:
        socket.send("open")
        for each in [*inputs, "end"]:
            socket.send(each) if each in ("flush", "end") else socket.send("codes", codes=each)
        while (last := socket.receive())["type"] not in ("done", "error"):
            pass
    assert last.get("code") in (None, "bad_request")
    assert server.http("POST", "/v1/models/kani/decode", json={"codes": inputs}).status_code in (200, 400)
    server.wait_for(used=0)


def test_encoding_and_decoding_over_http(server, kani):
    pcm = sound(22_050, 1.3)
    with ThreadPoolExecutor(3) as pool:
        bodies = [audio_file(pcm, 22_050)] * 2 + [audio_file(sound(48_000, 1.3), 48_000, "ogg", "libopus")]
        first, again, other = pool.map(
            lambda body: server.http("POST", "/v1/models/kani/encode", content=body), bodies
        )
    codes = kani.encode(pcm)
    assert first.json() == again.json() == {"codes": codes.tolist()}
    assert np.shape(other.json()["codes"]) == (4, 17)

    def decoded(**body):
        return server.http("POST", "/v1/models/kani/decode", json=body).raise_for_status().content

    wav = decoded(**first.json())
    with wave.open(io.BytesIO(wav)) as header:
        assert header.getframerate() == 22_050
    np.testing.assert_allclose(decode(wav, 22_050), kani.decode(codes), atol=2 * STEP)
    assert decoded(codes=flat_ids(codes).tolist()) == wav
    for format, rate in (("mp3", 19_000), ("aac", None), ("flac", 8000), ("opus", None)):
        heard = decode(decoded(codes=codes.tolist(), response_format=format, sample_rate=rate))
        assert len(heard) / 24_000 == pytest.approx(17 * 0.08, abs=0.12)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/models/kani/decode", {"codes": [[0], [0], [0], [9999]]}, 400, "frame 0, codebook 3"),
        ("/v1/models/kani/decode", {"codes": [[0] * 4] * 9}, 400, "one per codebook"),
        ("/v1/models/kani/decode", {"codes": [[0] * 501] * 4}, 413, "500 frames"),
        ("/v1/models/kani/decode", {"codes": [[]] * 4}, 400, "no codes"),
        ("/v1/models/kani/encode", b"not audio", 400, "not audio"),
        ("/v1/models/kani/encode", audio_file(torch.zeros(24_100), 8000), 413, "longer than 3 s"),
        ("/v1/models/kani/encode", encoded(talk(4096, 1), "flac", "flac", 1), 400, "sample rate is 1 Hz"),
        ("/v1/models/kani/encode", audio_file(torch.full((99,), torch.nan), 22_050), 400, "not finite"),
        ("/v1/models/kani/invoke", {"text": "Hello.", "seed": 1}, 400, "is a codec"),
        ("/v1/audio/speech", {"input": "Hello."}, 400, "is a codec"),
        ("/v1/models/other/encode", b"", 404, "unknown model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_over_http(server, path, body, status, cause):
    reply = server.http("POST", path, content=body if isinstance(body, bytes) else json.dumps(body))
    assert reply.status_code == status and cause in reply.text


def test_keys_and_the_wrong_kind_of_model(server, hum_server):
    for action in ("encode", "decode"):
        assert server.http("POST", f"/v1/models/kani/{action}", key=None).status_code == 401
        assert "not a codec" in hum_server.http("POST", f"/v1/models/hum/{action}", json={"codes": []}).text
    with pytest.raises(InvalidStatus, match="400"), server.connect():
        pass


def test_fish_and_s3_load_beside_it(server, codec_file, codec_named):
    fish, s3, pcm = codec_named("fish"), codec_named("s3"), sound(16_000, 2)
    described = server.load("fish", source=str(codec_file("fish").parent), slots=1).json()["codec"]
    assert described == {
        "sample_rate": 44_100,
        "frame_samples": 2048,
        "codebook_sizes": [*fish.codebook_sizes],
        "can_decode": True,
    }
    with server.native() as socket:
        socket.send("open", model="fish", encoding="pcm_f32le", sample_rate=44_100)
        send(socket, codes := random_codes(fish, 140))
        socket.send("end")
        assert error(floats(socket.until("done")), fish.decode(codes)) < 1e-4
    assert server.metric("voxtick_audio_seconds_total", model="fish") == pytest.approx(140 * 2048 / 44_100)

    assert server.load("fish", source=str(codec_file("s3"))).json()["codec"]["can_decode"] is False
    reply = server.http("POST", "/v1/models/fish/encode", content=audio_file(pcm, 16_000))
    assert reply.json() == {"codes": s3.encode(pcm).tolist()}
    assert "only encodes" in server.http("POST", "/v1/models/fish/decode", json=reply.json()).text
    assert server.unload("fish").json()["finishing"] == 0
    assert server.load("other", source=__file__).status_code == 403


def test_a_stream_that_was_heard_fails_with_its_worker_and_one_that_was_not_starts_again(server, kani):
    codes, pid = random_codes(kani, 4), server.status()["workers"][0]["pid"]
    with server.native() as socket:
        socket.send("open", "heard")
        send(socket, codes, "heard")
        socket.until("status", "heard")
        os.kill(pid, signal.SIGSTOP)
        socket.send("open", **EXACT)
        send(socket, codes)
        socket.send("end")
        server.wait_for(used=2)
        os.kill(pid, signal.SIGKILL)
        assert socket.until("error", "heard")[-1]["code"] == "engine_failed"
        assert error(floats(socket.until("done")), kani.decode(codes)) < 1e-4
    wait_until(lambda: server.code("/readyz") == 200)


def test_a_stall_and_an_encoding_cannot_outlast_their_limits(codec_file, kani):
    limits = ["--slots", 1, "--idle-timeout", 2, "--drain-timeout", 0.2]
    with (
        running_server("--model", codec_file(KANI), *limits, command=VOXTICK) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        with server.native() as socket:
            socket.send("open", **EXACT)
            send(socket, codes := random_codes(kani, 3))
            server.wait_for(used=1)
            # Another context keeps the socket alive.
            wait_until(lambda: socket.send("cancel", "other") or not server.status()["slots"]["used"])
            messages = socket.until("error")
            assert (messages[-1]["code"], messages[-1]["message"]) == ("limit", "no codes came for 2 s")
            assert error(floats(messages), kani.decode(codes)) < 1e-4

        wait_until(lambda: not server.status()["sockets"])
        os.kill(server.status()["workers"][0]["pid"], signal.SIGSTOP)
        body = audio_file(sound(22_050, 0.1), 22_050)
        reply = pool.submit(server.http, "POST", "/v1/models/default/encode", content=body)
        wait_until(lambda: server.status()["sockets"])
        server.process.terminate()
        assert reply.result().status_code == 503 and "shutting down" in reply.result().text
        assert server.process.wait(60) == 0


def test_the_command_converts_a_folder_and_goes_on_past_a_bad_file(codec_file, kani, tmp_path):
    model, pcm = ["--model", codec_file(KANI).parent, "--device", "cpu"], sound(22_050, 0.7)
    (clips := tmp_path / "clips/équipe [1]").mkdir(parents=True)
    (clips / "take 1.0.WAV").write_bytes(audio_file(pcm, 22_050))
    (clips.parent / "b.mp3").write_bytes(audio_file(sound(44_100, 0.7), 44_100, "mp3", "libmp3lame"))
    for junk in ("broken.flac", "._take.wav", "notes.txt"):
        (clips / junk).write_text("junk")
    done = run("codec", "encode", clips.parent, "-o", codes := tmp_path / "codes", *model)
    assert (
        done.returncode == 1 and "[1]/broken.flac: it is damaged" in done.stderr and "1 of 3" in done.stderr
    )
    expected = kani.encode(pcm)
    assert np.array_equal(np.load(codes / "équipe [1]/take 1.0.npy"), expected)

    long = random_codes(kani, 70)
    (codes / "ids.json").write_text(json.dumps(flat_ids(long).tolist()), "utf-16")
    (codes / "own.json").write_text(json.dumps({"codes": flat_ids(long, 7).tolist(), "id_offset": 7}))
    np.save(codes / "objects.npy", np.array([{}]))
    done = run("codec", "decode", codes, "-o", heard := tmp_path / "heard", *model)
    assert "Wrote 4 files" in done.stderr and "objects.npy: it is damaged" in done.stderr
    assert len([file for file in heard.rglob("*") if file.is_file()]) == 4
    for name, its_codes in (("équipe [1]/take 1.0.wav", expected), ("ids.wav", long), ("own.wav", long)):
        np.testing.assert_allclose(
            decode((heard / name).read_bytes(), 22_050), kani.decode(its_codes), atol=2 * STEP
        )

    assert run("codec", "decode", codes / "ids.json", "-o", tmp_path / "one.opus", *model).returncode == 0
    assert len(decode((tmp_path / "one.opus").read_bytes(), 22_050)) == pytest.approx(70 * 1764, abs=2)

    (clips.parent / "b.wav").touch()
    for source, output, cause in (
        (clips.parent, codes, "would both be"),
        (clips, tmp_path / "x.npy", "is a folder"),
    ):
        assert cause in run("codec", "encode", source, "-o", output, *model).stderr


def test_the_example_with_an_llm_server(server, kani):
    codes, asked = random_codes(kani, 6), []

    class Llm(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            ids = [64405, 64401, *flat_ids(codes).tolist(), 64402, 64406]
            events = [json.dumps({"choices": [{"index": 0, "text": "", "token_ids": [id]}]}) for id in ids]
            stream = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(('{"tokens": [1, 9]}' if self.path == "/tokenize" else stream).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Llm) as llm:
        threading.Thread(target=llm.serve_forever, args=(0.01,)).start()
        places = {
            ":8000": f":{llm.server_port}",
            ":8080/v1/stream": f":{server.port}/v1/stream?api_key={KEY}",
        }
        try:
            audio = run_example("codecs.md", places, among=2)["audio"]
        finally:
            llm.shutdown()
    assert asked[1]["prompt"] == [64403, 1, 9, 2, 64404]
    np.testing.assert_allclose(np.frombuffer(audio, "<i2") * STEP, kani.decode(codes), atol=STEP)


def test_the_example_in_python(codec_file):
    names = run_example("codecs.md", {"kyutai/mimi": str(codec_file("mimi"))}, 1, among=2)
    assert names["codes"].shape == (8, 25)


def test_the_step_benchmark(tmp_path):
    sizes = ["--size", "tiny", "--batch-sizes", 2, "--frames", 3, "--frames-per-step", 4, "--device", "cpu"]
    done = run("bench", "step", "--codec", "fish", *sizes, "--json", tmp_path / "results.json")
    assert "synthetic tiny fish (random weights), 4 frames a step" in done.stdout, done.stderr
    (row,) = json.loads((tmp_path / "results.json").read_text())["results"]
    assert row["step_ms"] == pytest.approx(4000 * 2048 / 44_100) and row["audio_per_second"] > 0


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["say", "Hello", "-o", "never.wav"], "is a codec, so it takes codes and no text"),
        (["voices", "list"], "is a codec, which has no voices"),
        (["bench", "operations"], "for a codec, use voxtick bench step"),
    ],
)
def test_commands_for_speech_say_that_the_model_is_a_codec(codec_file, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    done = run(*command, "--model", codec_file(KANI))
    assert done.returncode == 1 and cause in done.stderr and not any(tmp_path.iterdir())
