"""Real speech from a running server, read by Whisper."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from support.listening import decode, word_error_rate
from support.phrases.tiny_voice import write_voice
from support.serving import KEY, running_server, wait_until

from voxtick.bench.codec_accuracy import signal_to_noise
from voxtick.bench.listener import RATE, windows
from voxtick.bench.quality_texts import SENTENCES
from voxtick.cli.main import app
from voxtick.common.errors import SetupError, VoxtickError
from voxtick.common.hub import download_file
from voxtick.engine.interface.config import KYUTAI_MODEL, Config
from voxtick.engine.interface.slots import Phase, Sampling, Word
from voxtick.engine.models.phrase import model
from voxtick.engine.models.phrase.alignment import word_spans
from voxtick.engine.models.piper.family import PIPER
from voxtick.engine.models.piper.voices import PIPER_VOICE, download_piper_voice
from voxtick.gateway.audio.encoding import to_s16le
from voxtick.gateway.audio.headers import wav_header
from voxtick.voices.formats import VoiceFile

MIMI = "kyutai/mimi"


def quality(folder, texts, *options):
    """In this process, which has imported Whisper's libraries for other tests too."""
    (folder / "texts.txt").write_text("\n".join(texts))
    options = ["--texts", folder / "texts.txt", "--json", folder / "quality.json", *options]
    app(["bench", "quality", *map(str, options)], standalone_mode=False)
    results = json.loads((folder / "quality.json").read_text())
    assert [each["text"] for each in results["utterances"]] == texts
    return results


def assert_four_at_once_are_understood(server, folder):
    # In threes, since Whisper takes as long for a short clip as for 30 s.
    texts = [" ".join(SENTENCES[start : start + 3]) for start in range(0, len(SENTENCES), 3)]
    results = quality(folder, texts, "--url", server.url, "--api-key", KEY, "--streams", 4)
    assert results["word_error_rate"] <= 0.08
    assert "warehouse" in results["utterances"][0]["heard"]
    starts = [text.split()[:4] for text in texts]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda words: server.say(" ".join(words)).words, starts)) == starts


def test_whisper_reads_four_piper_clients_at_once(piper_server, tmp_path):
    assert piper_server.log.startswith("Model: piper on cpu, the default")
    assert_four_at_once_are_understood(piper_server, tmp_path)


@pytest.mark.real_weights
@pytest.mark.timeout(3600)
def test_whisper_reads_four_kyutai_clients_at_once(tmp_path):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    voices = "hf-snapshot://kyutai/tts-voices/unmute-prod-website/*.safetensors"
    options = ["--model", KYUTAI_MODEL, "--voices", voices, "--device", device]
    # A CPU would not admit four streams of this model at once.
    with running_server(*options, patience=3000, overload=True) as server:
        assert_four_at_once_are_understood(server, tmp_path)


def test_bench_quality_fails_a_hum_and_keeps_its_audio(tmp_path):
    results = quality(tmp_path, ["Please hold the line."], "--model", "hum", "--audio", tmp_path / "kept")
    assert results["word_error_rate"] >= 0.75
    pcm = decode((tmp_path / "kept" / "00.wav").read_bytes())
    assert len(pcm) / 24_000 == results["utterances"][0]["seconds"] and pcm.std() > 0.01


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ([" "], [], "has no text"),
        (["Hi"], ["--whisper", "./absent"], "not the folder of a Whisper model"),
        (["Hi"], ["--url", "{url}", "--model", "piper"], "not both"),
        (["Hi"], ["--url", "{url}", "--dtype", "int8"], "a server has its own"),
        (["Hi"], ["--model", "piper", "--codec-dtype", "int8"], "codec_dtype"),
    ],
)
def test_bench_quality_refuses_bad_input(texts, options, message, piper_server, tmp_path):
    with pytest.raises(VoxtickError, match=message):
        quality(tmp_path, texts, *(each.format(url=piper_server.url) for each in options))


def test_long_audio_is_cut_in_its_pauses_and_none_is_lost():
    audio = np.random.default_rng(0).standard_normal(70 * RATE, np.float32)
    for second in (24, 51):
        audio[second * RATE : (second + 1) * RATE] = 0
    parts = list(windows(audio))
    assert [cut // RATE for cut in np.cumsum([len(part) for part in parts])] == [24, 51, 70]
    np.testing.assert_array_equal(np.concatenate(parts), audio)


@pytest.fixture
def published_mimi():
    try:
        download_file(MIMI, "model.safetensors")
    except SetupError as error:
        pytest.skip(str(error))


def test_float16_adds_little_noise_to_the_published_mimi(published_mimi, piper_server, tmp_path):
    pcm = piper_server.say("Good morning.", seed=1).pcm
    (tmp_path / "speech.wav").write_bytes(wav_header() + to_s16le(pcm))
    decibels = signal_to_noise(MIMI, "cpu", tmp_path / "speech.wav")
    assert 80 > decibels["float16"] > 50 > decibels["bfloat16"] > 25


def test_speech_survives_the_published_mimi_and_its_codes_are_those_of_transformers(
    published_mimi, piper_server
):
    from transformers import MimiModel

    spoken = [piper_server.say(text, seed=1).pcm for text in SENTENCES[:2]]
    # On a busy machine the second stream would wait for the first, for longer than the queue allows.
    with running_server("--model", MIMI, "--n-q", 8, overload=True) as server, server.native() as socket:
        bodies = [wav_header() + to_s16le(pcm) for pcm in spoken]
        clips = [
            server.http("POST", "/v1/models/mimi/encode", content=body).json()["codes"] for body in bodies
        ]
        for id, codes in enumerate(clips):
            socket.send("open", id)
            for frame in zip(*codes, strict=True):
                socket.send("codes", id, codes=[frame])
            socket.send("end", id)
        heard = [socket.until("done", id).pcm for id in range(len(clips))]
    assert word_error_rate([" ".join(SENTENCES[:2])], [np.concatenate(heard)]) <= 0.08

    theirs, codes = MimiModel.from_pretrained(MIMI), torch.tensor(clips[:1])
    with torch.no_grad():
        expected = theirs.encode(
            torch.from_numpy(decode(bodies[0]))[None, None], num_quantizers=8
        ).audio_codes
        assert (codes == expected).all(1).float().mean() > 0.9
        np.testing.assert_allclose(heard[0], theirs.decode(codes).audio_values[0, 0], atol=1e-4)


def test_whisper_reads_a_clip_of_each_hosted_services_dialect(piper_server):
    """Two of them take no seed, so the speech differs from run to run."""
    text = "Thank you for calling. Your order will arrive on Monday morning. How can I help you today?"
    wav = {"container": "wav", "encoding": "pcm_f32le", "sample_rate": 44_100}
    requests = {
        "/tts/bytes": {
            "transcript": text,
            "model_id": "sonic-3",
            "voice": {"id": "a0e9"},
            "output_format": wav,
        },
        "/v1/text-to-speech/JBFqnCBsd6RMkjVDRZzb": {"text": text, "model_id": "eleven_flash_v2_5"},
        "/v1/speak?model=aura-2-helena-en&encoding=mulaw": {"text": text},
        "/v1/audio/speech": {"input": text, "model": "tts-1", "voice": "alloy", "response_format": "flac"},
    }
    for path, body in requests.items():
        assert word_error_rate([text], [decode(piper_server.http("POST", path, json=body).content)]) < 0.2, (
            path
        )


def test_opus_holds_the_same_speech(piper_server):
    pcm = piper_server.say(SENTENCES[0], seed=1).pcm
    opus = decode(b"".join(piper_server.say(SENTENCES[0], seed=1, format="OggOpus").messages))
    assert np.corrcoef(pcm, opus)[0, 1] > 0.9


def test_speech_starts_before_the_text_ends_and_a_seed_repeats_whatever_the_timing(piper_server):
    with piper_server.connect(seed=5) as client:
        client.say("Your order left this morning, and", end=False)
        client.receive_until(type="Audio")
        assert "and" not in client.reply.words
        client.say("it is on time.")
        stalled = client.finish().pcm
    text = "Your order left this morning, and it is on time."
    np.testing.assert_array_equal(stalled, piper_server.say(text, seed=5).pcm)
    assert not np.array_equal(stalled, piper_server.say(text, seed=6).pcm)


def test_word_times_match_the_audible_onsets_after_pauses(piper_server):
    with piper_server.connect(seed=1) as client:
        client.socket.send(
            'Most of the 42 boxes <break time="1s"/> are ready. <break time="0.5s"/> Dr. Lee agrees'
        )
        client.send(type="Eos")
        reply = client.finish()
    words = {word["text"]: word for word in reply.of_type("Text")}
    times = [time for word in words.values() for time in (word["start_s"], word["stop_s"])]
    assert times == sorted(times)
    assert times[-1] <= len(reply.pcm) / 24_000
    duration = {text: word["stop_s"] - word["start_s"] for text, word in words.items()}
    assert duration["42"] > 2 * duration["the"] > 0
    loud = np.flatnonzero(np.abs(reply.pcm) > 0.02) / 24_000
    for before, after, pause in (("boxes", "are", 1), ("ready.", "Dr.", 0.5)):
        start = words[after]["start_s"]
        assert start - words[before]["stop_s"] >= pause - 0.04
        assert loud[loud > start - pause / 2][0] == pytest.approx(start, abs=0.1)


def test_words_are_found_when_espeak_joins_splits_or_drops_them():
    phrase = "ʌvðə fˈɔːɹɾi tˈuː ˈæpəlz."
    words = ["ˈʌv", "ðˈə", "fˈɔːɹɾi tˈuː", "", "ˈæpəlz."]
    spans = word_spans(list(phrase), [list(word) for word in words])
    assert [phrase[start:stop] for start, stop in spans] == ["ʌv", "ðə", "fˈɔːɹɾi tˈuː", "", "ˈæpəlz"]


@pytest.mark.parametrize("text", ["... — ?!", "[[ hello ]] <b>&amp;</b> 👍🏽 日本語 \u200b a\0b", "it " * 70])
def test_odd_text_comes_back_word_for_word(piper_server, text):
    reply = piper_server.say(text)
    assert (reply.words, reply.close_code) == (text.split(), 1000)


def test_piper_refuses_an_embedding_rather_than_use_another_voice(piper_server):
    with piper_server.connect() as client:
        client.send(type="Voice", embeddings=[0.0] * 64_000, shape=[1, 512, 125])
        assert "by name" in client.finish().messages[-1]["message"]


def test_piper_voices_are_dropped_into_a_folder_and_speak_in_dialogue(tmp_path):
    def rejected():
        return {each["file"]: each["reason"] for each in server.voices()["rejected"]}

    voice = download_piper_voice(PIPER_VOICE)
    settings = json.loads(Path(f"{voice}.json").read_bytes())
    settings["inference"]["length_scale"] = 2
    with running_server("--model", "piper", "--voices", tmp_path) as server:
        (tmp_path / "half.onnx").write_bytes(voice.read_bytes()[:100_000])
        (tmp_path / "slow.onnx").symlink_to(voice)
        wait_until(lambda: "slow.onnx.json is missing" in rejected().get("slow.onnx", ""))
        assert "incomplete" in rejected()["half.onnx"]
        with server.connect(voice="half") as client:
            assert "half.onnx" in client.receive()["message"]
        (tmp_path / "slow.onnx.json").write_text(json.dumps(settings))
        wait_until(lambda: "slow" in server.voice_names())
        reply = server.speak(
            "Wonderful [S2] wonderful [S1]wonderful", voices=[PIPER_VOICE, "slow"], temperature=0
        )
        first, mark, second, third = (word["stop_s"] - word["start_s"] for word in reply.of_type("word"))
        assert (mark, first) == (0, pytest.approx(third, abs=0.01))
        assert second > 1.3 * first
        (tmp_path / "slow.onnx.json").write_text("{")
        wait_until(lambda: "slow.onnx" in rejected())
        assert server.speak("Still here.", voice="slow").pcm.std() > 0.01


def test_a_piper_stream_keeps_a_voice_that_is_deleted_and_unloaded_between_its_segments(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(model, "SPEAKERS_KEPT_IN_MEMORY", 0)
    piper = PIPER.load(1, Config(hf_repo="piper", device="cpu"))
    write_voice(tmp_path, "a")
    kept = None
    for _ in range(2):
        kept = piper.open(0, (VoiceFile(tmp_path / "a.onnx", 1),), Sampling())
        piper.push(0, Word("Hello."))
        wait_until(lambda: piper.compute([0]) or piper.phase(0) is Phase.SPEAKING)
        assert piper.tick([0])().voiced == [0]
        piper.free(0)
        (tmp_path / "a.onnx").unlink(missing_ok=True)
    assert kept


def test_a_phrase_too_long_for_one_run_keeps_its_word_times(piper_server):
    reply = piper_server.say("Call 5557771234 or 5557779876 or 5557773456", seed=1)
    words = reply.of_type("Text")
    durations = [word["stop_s"] - word["start_s"] for word in words]
    assert min(durations[1::2]) > 3 > 1 > max(durations[::2])
    assert words[-1]["stop_s"] == pytest.approx(len(reply.pcm) / 24_000, abs=0.4)


def test_the_default_voice_has_a_normal_loudness_and_no_clipped_sample(piper_server):
    text = SENTENCES[5]
    for settings in ({}, {"sample_rate": 8000, "speed": 1.5}):
        pcm = piper_server.speak(text, seed=1, **settings).pcm
        assert -20 < 20 * np.log10(pcm.std()) < -14
        assert 0.6 < np.abs(pcm).max() < 0.95
