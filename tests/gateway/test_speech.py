"""Real speech from a running server, read by Whisper."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from listening import decode, word_error_rate
from serving import running_server, wait_until

from voxtick.engine.config import KYUTAI_MODEL, Config
from voxtick.engine.piper import model
from voxtick.engine.piper.alignment import word_spans
from voxtick.engine.piper.speaker import Speaker, _mark_letters
from voxtick.engine.slots import Phase, Sampling, Word
from voxtick.engine.voice_setup import PIPER_VOICE, download_piper_voice
from voxtick.gateway.audio import streaming_wav_header, to_s16le
from voxtick.voices.errors import SetupError
from voxtick.voices.hub import download_file
from voxtick.voices.piper_file import PiperFile

MIMI = "kyutai/mimi"
TEXTS = [
    "Thank you for calling. How can I help you today?",
    "Your order left the warehouse this morning, and it should arrive before the weekend.",
    "I am sorry, I did not catch that. Could you say it again more slowly?",
    "The weather will be cold and windy tomorrow, so remember to bring a warm coat.",
    "I have booked a table for four people near the window.",
    "Please hold the line while I look for your account.",
    "If you would like to speak to a person, just tell me and I will transfer the call.",
    "The train to the airport leaves every twenty minutes from the second platform.",
    "We have changed your password and sent a message to your phone.",
    "Turn left at the next corner, then walk past the library until you see the river.",
    "Is there anything else that you would like to know about the new plan?",
    "Doctor Miller can see you on Thursday afternoon, if that works for you.",
]


def speak_four_at_once(server):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda seed: server.say(TEXTS[seed], seed=seed), range(len(TEXTS))))
    assert [reply.words for reply in replies] == [text.split() for text in TEXTS]
    return [reply.pcm for reply in replies]


def error_rate_in_threes(clips):
    """Whisper takes as long for a short clip as for 30 s."""
    groups = [slice(start, start + 3) for start in range(0, len(TEXTS), 3)]
    return word_error_rate(
        [" ".join(TEXTS[group]) for group in groups], [np.concatenate(clips[group]) for group in groups]
    )


def test_whisper_reads_four_piper_clients_at_once(piper_server):
    assert piper_server.log.startswith("Model: piper on cpu, the default")
    assert error_rate_in_threes(speak_four_at_once(piper_server)) <= 0.08


@pytest.mark.real_weights
@pytest.mark.timeout(3600)
def test_whisper_reads_four_kyutai_clients_at_once():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    voices = "hf-snapshot://kyutai/tts-voices/unmute-prod-website/*.safetensors"
    with running_server(
        "--model", KYUTAI_MODEL, "--voices", voices, "--device", device, patience=3000
    ) as server:
        assert error_rate_in_threes(speak_four_at_once(server)) <= 0.08


def test_speech_survives_the_published_mimi_and_its_codes_are_those_of_transformers(piper_server):
    try:
        download_file(MIMI, "model.safetensors")
    except SetupError as error:
        pytest.skip(str(error))
    from transformers import MimiModel

    spoken = [piper_server.say(text, seed=1).pcm for text in TEXTS[:2]]
    with running_server("--model", MIMI, "--n-q", 8) as server, server.native() as socket:
        bodies = [streaming_wav_header() + to_s16le(pcm) for pcm in spoken]
        clips = [
            server.http("POST", "/v1/models/mimi/encode", content=body).json()["codes"] for body in bodies
        ]
        for id, codes in enumerate(clips):
            socket.send("open", id)
            for frame in zip(*codes, strict=True):
                socket.send("codes", id, codes=[frame])
            socket.send("end", id)
        heard = [socket.until("done", id).pcm for id in range(len(clips))]
    assert word_error_rate(TEXTS[:2], heard) <= 0.08

    theirs, codes = MimiModel.from_pretrained(MIMI), torch.tensor(clips[:1])
    with torch.no_grad():
        expected = theirs.encode(
            torch.from_numpy(decode(bodies[0]))[None, None], num_quantizers=8
        ).audio_codes
        assert (codes == expected).all(1).float().mean() > 0.9
        np.testing.assert_allclose(heard[0], theirs.decode(codes).audio_values[0, 0], atol=1e-4)


def test_opus_holds_the_same_speech(piper_server):
    pcm = piper_server.say(TEXTS[0], seed=1).pcm
    opus = decode(b"".join(piper_server.say(TEXTS[0], seed=1, format="OggOpus").messages))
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


@pytest.mark.parametrize(
    "text", ["... — ?!", "[[ hello ]] <b>&amp;</b> 👍🏽 日本語 \u200b a\0b", "very " * 70]
)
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
    piper, voice = (
        model.PiperModel(1, Config(hf_repo="piper", device="cpu")),
        download_piper_voice(PIPER_VOICE),
    )
    for suffix in ("", ".json"):
        (tmp_path / f"a.onnx{suffix}").symlink_to(f"{voice}{suffix}")
    kept = None
    for _ in range(2):
        kept = piper.open(0, (PiperFile(tmp_path / "a.onnx", 1),), Sampling())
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


def test_piper_says_the_letter_a_in_a_code():
    speaker = Speaker(download_piper_voice(PIPER_VOICE))
    for text, letters in (("A B one A two", 2), ("A dog", 0)):
        assert "".join(speaker._phonemes(" ".join(_mark_letters(text.split())))).count("eɪ") == letters
