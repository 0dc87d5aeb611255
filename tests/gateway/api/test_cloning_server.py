"""Voices from audio, through a running server."""

import shutil

import numpy as np
import pytest
import sphn
import torch
from moshi.models.loaders import CheckpointInfo
from safetensors.numpy import load_file
from support.oracle import Oracle
from support.serving import ADMIN, run, running_server, wait_until
from support.stepping import start
from support.voice_files import put

from voxtick.engine import SetupError
from voxtick.engine.interface.config import Config
from voxtick.engine.models.kyutai.checkpoint.files import locate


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
