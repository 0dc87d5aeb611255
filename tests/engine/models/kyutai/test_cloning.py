"""Voices from audio: prefixes, and how an encoder is staged."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support.oracle import Oracle, assert_same_speech
from support.stepping import RESET, VOICES, speak, start, step, utterance

from voxtick.engine import Flag
from voxtick.engine.codecs.nn.staging import Staged
from voxtick.engine.models.kyutai import stages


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
    monkeypatch.setattr(stages, "PREFIX_STATES_KEPT", 1)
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
