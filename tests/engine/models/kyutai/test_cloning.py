"""Voices from audio: prefixes, the voice encoder, and how an encoder is staged."""

import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sphn
import torch
from moshi.models.loaders import CheckpointInfo
from oracle import Oracle, assert_same_speech
from safetensors.numpy import load_file
from serving import ADMIN, run, running_server, wait_until
from stepping import RESET, VOICES, speak, start, step, utterance
from test_voice_routes import put

from voxtick.engine import Flag, SetupError
from voxtick.engine.codecs.staging import Staged
from voxtick.engine.config import Config
from voxtick.engine.dsm import model
from voxtick.engine.dsm.files import locate


def steps_to_first_frame(service, voice):
    flags, count = step(service, utterance(0, 9, voice=voice).updates(0))[1][0], 1
    while not flags & Flag.HAS_PCM:
        flags, count = step(service)[1][0], count + 1
    return count


@pytest.mark.parametrize("cfg_coef", [2.0, 1.0])
def test_prefixes_of_different_lengths_in_one_batch_give_moshis_speech_when_new_and_when_known(
    cloning, cfg_coef
):
    texts = [utterance(seed, 3 + seed) for seed in range(6)]
    expected = Oracle(cloning, cfg_coef).speak(texts)
    service = start(cloning, 4, cfg_coef=cfg_coef)
    assert_same_speech(speak(service, texts), expected)
    assert_same_speech(speak(service, texts, random.Random(0)), expected)


@pytest.mark.cuda
def test_on_a_gpu_a_prefix_is_encoded_and_gives_the_same_speech_when_new_and_when_known(cloning):
    service, texts = start(cloning, 2, device="cuda", dtype="float32"), [utterance(1, 4), utterance(2, 5)]
    assert_same_speech(speak(service, texts), speak(service, texts))


def test_a_known_prefix_starts_as_fast_as_an_embedding_and_only_so_many_are_kept(
    cloning, checkpoint, monkeypatch
):
    monkeypatch.setattr(model, "PREFIX_STATES_KEPT", 1)
    service, usual = start(cloning, 1), steps_to_first_frame(start(checkpoint, 1), None)
    steps_to_first_frame(service, VOICES[3])
    assert steps_to_first_frame(service, VOICES[3]) == usual == 19
    assert steps_to_first_frame(service, VOICES[0]) == usual + 12
    assert steps_to_first_frame(service, VOICES[3]) == usual + 60


def test_a_prefix_model_refuses_embeddings_and_dialogue(cloning):
    service = start(cloning, 2)
    speak(service, [utterance(1, 2)])
    step(service, [(0, [RESET], np.zeros((1, 512, 125))), (1, [RESET], list(VOICES[:2]))])
    assert "by name" in service.errors[0]
    assert "one voice" in service.errors[1]


def test_a_server_clones_from_a_dropped_file_and_from_an_upload(cloning, tmp_path):
    oracle, clip = Oracle(cloning), cloning / "voices" / "team" / "bob.wav"
    script = oracle.tts.prepare_script(["Hello there, you."], padding_between=1)
    (expected,) = oracle.generate([script], [oracle.attributes(None)], [oracle.tts.get_prefix(clip)])
    with running_server(
        "--model", cloning, "--voices", tmp_path, "--admin-key", ADMIN, "--fade", 0
    ) as server:
        assert server.voices() == {"voices": [], "rejected": []}
        shutil.copy(clip, tmp_path / "dropped.wav")
        assert put(server, "sent", clip.read_bytes()).json() == {"name": "sent.wav"}
        wait_until(lambda: server.voice_names() == ["dropped.wav", "sent.wav"])
        for voice in ("dropped", "sent"):
            reply = server.speak("Hello there, you.", voice=voice, temperature=0)
            np.testing.assert_allclose(reply.pcm, np.ravel(expected.pcm), atol=1e-4)
            starts = [word["start_s"] for word in reply.of_type("word")]
            assert starts == pytest.approx([step / 12.5 for step in expected.entry_steps])


def test_a_voice_encoder_makes_embeddings_in_kyutais_format(make_checkpoint, cloning, tmp_path):
    conditioners = {"speaker_wavs": {"type": "tensor", "tensor": {"dim": 32}}}  # as wide as the tiny Mimi
    folder = make_checkpoint(conditioners=conditioners, fuser={"cross": ["speaker_wavs"]})
    files, clip = locate(Config(hf_repo=folder)), cloning / "voices" / "team" / "bob.wav"
    mimi = CheckpointInfo.from_hf_repo(
        "", files.language_model, files.mimi, files.tokenizer, files.config
    ).get_mimi()
    pcm = torch.from_numpy(sphn.read(clip)[0])
    with torch.no_grad():
        expected = mimi.encode_to_latent(
            torch.nn.functional.pad(pcm, (0, 240_000 - pcm.shape[1]))[None], False
        )

    options = ["--model", folder, "--voices", tmp_path, "--voice-encoder", files.mimi]
    shutil.copy(clip, tmp_path / "dropped.wav")
    assert run("voices", "add", clip, *options).stderr == "Added bob.wav\n"
    with running_server(*options, "--admin-key", ADMIN) as server:
        assert put(server, "sent", clip.read_bytes()).status_code == 201
        first, *others = (
            server.speak("Hi", voice=name, temperature=0).pcm for name in ("dropped", "sent", "bob")
        )
    np.testing.assert_allclose(others, [first, first], atol=1e-3)
    for name in ("sent", "bob.wav"):
        stored = load_file(tmp_path / f"{name}{files.voices.suffix}")["speaker_wavs"]
        np.testing.assert_allclose(stored, expected, atol=1e-5)
    with pytest.raises(SetupError, match="cannot load the voice encoder"):
        start(folder, 1, voice_encoder=files.language_model)


class Travelling(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.log = []

    def to(self, device):
        self.log.append("home" if device == "cpu" and isinstance(device, str) else "out")


def test_an_encoder_is_warmed_runs_one_job_at_a_time_and_goes_back_even_after_an_error():
    module, both_inside = Travelling(), threading.Barrier(2, timeout=0.05)

    def encode(signal):
        module.log.append("encode")
        with pytest.raises(threading.BrokenBarrierError):
            both_inside.wait()
        both_inside.reset()
        return signal[0] + (module.log.count("encode") == 1)  # The first pass is unlike the rest.

    module.forward = encode
    staged = Staged(module, torch.device("cpu"))
    assert module.log == []
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(staged, [torch.zeros(1)] * 2)) == [0, 0]
    with pytest.raises(IndexError):
        staged(torch.zeros(0))
    assert " ".join(module.log) == "out encode encode home" + " out encode home" * 2


@pytest.mark.cuda
def test_on_a_gpu_the_encoder_holds_no_memory_between_jobs():
    module = torch.nn.Linear(2048, 2048)
    staged = Staged(module, torch.device("cuda"))
    first, before = staged(torch.ones(2048)), torch.cuda.memory_allocated()
    assert torch.equal(staged(torch.ones(2048)), first)
    assert (module.weight.device.type, torch.cuda.memory_allocated()) == ("cpu", before)
