"""Whatever is wrong with the tuned path, the engine says so and gives the right speech."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
from support.oracle import Oracle, assert_same_speech
from support.stepping import speak, start, utterance

from voxtick.engine.interface.config import Config
from voxtick.engine.kernels.suite import PLAIN, Kernels
from voxtick.engine.models.kyutai.model import KyutaiModel
from voxtick.engine.runtime.placement import Tuning
from voxtick.engine.serving.service import Service

TEXTS = [utterance(1, 3)]


def broken(**methods):
    return type("Broken", (Kernels,), {"name": "broken", **methods})()


def codec_only(self, qkv, pool, window):
    return PLAIN.ring_attention(qkv, pool, window) * (2 - window.positions.shape[1])


def first_pages_only(self, qkv, pool, window):
    return PLAIN.ring_attention(qkv, pool, window) * (1 + (window.positions.flatten() >= 32))[:, None]


def never_wrapping(self, qkv, pool, window):
    unwrapped = window.positions.clamp(max=window.context - 1)
    return PLAIN.ring_attention(qkv, pool, replace(window, positions=unwrapped))


def first_rows_only(self, qkv, cache, step):
    out = PLAIN.depth_attention(qkv, cache, step)
    out[32:] = 0
    return out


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
    model = KyutaiModel(2, Config(hf_repo=checkpoint, device="cpu", temp=0), tuning=Tuning(FAULTS[cause]))
    assert "cannot use the broken kernels" in caplog.text and cause in caplog.text
    assert model.place.kernels is PLAIN
    assert model.info.path == "PyTorch kernels" and cause in model.info.degraded
    assert_same_speech(speak(Service(model), TEXTS), expected)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("ring_attention", first_pages_only),
        ("ring_attention", never_wrapping),
        ("depth_attention", first_rows_only),
    ],
)
def test_a_fault_that_a_short_rehearsal_does_not_reach_is_found(checkpoint, name, kernel):
    model = KyutaiModel(
        40, Config(hf_repo=checkpoint, device="cpu", n_q=2), tuning=Tuning(broken(**{name: kernel}))
    )
    assert f"their {name.replace('_', ' ')} is wrong" in model.info.degraded


def test_the_cpu_uses_its_compiled_kernels_unless_eager(checkpoint, expected, caplog):
    for eager, name in ((False, "C++"), (True, "PyTorch")):
        model = KyutaiModel(2, Config(hf_repo=checkpoint, device="cpu", temp=0, eager=eager))
        assert (model.info.path, model.info.degraded) == (f"{name} kernels", None)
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
from voxtick.engine.runtime.tuning import tuning_for
for change in {[{}, {"XDG_CACHE_HOME": str(tmp_path)}, {"CXX": "no-such-compiler"}]}:
    os.environ.update(change)
    library.cache_clear()
    print(tuning_for(torch.device("cpu"), torch.float32).kernels.name)
"""
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["C++", "PyTorch", "PyTorch"]
    assert done.stderr.count("cannot build the CPU kernels") == 2
