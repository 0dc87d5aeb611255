"""Whatever is wrong with the tuned path, the engine says so and gives the right speech."""

import os
import subprocess
import sys

import pytest
from oracle import Oracle, assert_same_speech
from stepping import speak, start, utterance

from voxtick.bench.accuracy import divergence
from voxtick.engine.config import Config
from voxtick.engine.dsm.model import DsmModel
from voxtick.engine.kernels.suite import PLAIN, Kernels
from voxtick.engine.placement import Tuning
from voxtick.engine.service import Service

TEXTS = [utterance(1, 3)]


def broken(**methods):
    return type("Broken", (Kernels,), {"name": "broken", **methods})()


def codec_only(self, qkv, pool, window):
    return PLAIN.ring_attention(qkv, pool, window) * (2 - window.positions.shape[1])


FAULTS = {
    "logits are": broken(depth_attention=lambda self, *given: PLAIN.depth_attention(*given) * 1.05),
    "are nan%": broken(voice_term=lambda self, products, *_: products * float("nan")),
    "audio is": broken(ring_attention=codec_only),
    "of their samples": broken(sample=lambda self, logits, *_: logits[:, 0].argmax(-1)),
    "division by zero": broken(gate=lambda self, x: 1 / 0),
}


@pytest.fixture(scope="module")
def expected(checkpoint):
    return Oracle(checkpoint).speak(TEXTS)


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_kernel_is_named_and_not_used(checkpoint, expected, caplog, cause):
    model = DsmModel(2, Config(hf_repo=checkpoint, device="cpu", temp=0), tuning=Tuning(FAULTS[cause]))
    assert "cannot use the broken kernels" in caplog.text and cause in caplog.text
    assert model.place.kernels is PLAIN
    assert_same_speech(speak(Service(model), TEXTS), expected)


def test_the_cpu_uses_its_compiled_kernels_unless_eager(checkpoint, expected, caplog):
    for eager, name in ((False, "C++"), (True, "PyTorch")):
        model = DsmModel(2, Config(hf_repo=checkpoint, device="cpu", temp=0, eager=eager))
        assert model.place.kernels.name == name
        assert_same_speech(speak(Service(model), TEXTS), expected)
    assert not caplog.text


def test_the_build_is_kept_on_disk_and_a_missing_compiler_is_no_error(checkpoint, tmp_path):
    start(checkpoint, 1)
    refusing = tmp_path / "c++"
    refusing.write_text(
        f'#!/bin/sh\ncase "$*" in *-shared*) exit 1;; esac\nPATH="{os.environ["PATH"]}" exec c++ "$@"\n'
    )
    refusing.chmod(0o755)
    program = f"""
import os, torch
from voxtick.engine.kernels.cpu.build import library
from voxtick.engine.tuning import tuning_for
for change in {[{}, {"XDG_CACHE_HOME": str(tmp_path)}, {"CXX": "no-such-compiler"}]}:
    os.environ.update(change)
    library.cache_clear()
    print(tuning_for(torch.device("cpu"), torch.float32).kernels.name)
"""
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["C++", "PyTorch", "PyTorch"]
    assert done.stderr.count("cannot build the CPU kernels") == 2


@pytest.mark.parametrize("eager", [False, True])
def test_int8_stays_close_to_float32(checkpoint, eager):
    (error,) = divergence(Config(hf_repo=checkpoint, device="cpu", eager=eager), ["int8"], frames=10)
    assert 0.001 < error.logit_error < 0.02
    assert 0 < error.kl_divergence < 1e-3
    assert error.same_best > 0.9
