"""Each tuned kernel against its PyTorch twin. Without a GPU, Triton's are interpreted, and compiled apart."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support.kernel_cases import ODD, PUBLISHED, arguments, assert_twins

from voxtick.engine.kernels.cases import Cases
from voxtick.engine.kernels.cpu.build import library
from voxtick.engine.kernels.cpu.operations import CpuKernels
from voxtick.engine.kernels.cuda.operations import TritonKernels
from voxtick.engine.kernels.suite import PLAIN

TRITON_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize(("name", "sizes"), ODD, ids=str)
def test_triton_kernels(name, sizes, dtype):
    """The interpreter has no bfloat16."""
    assert_twins(TritonKernels(), name, sizes, dtype, TRITON_DEVICE, 14 if name == "sample" else None)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("name", "sizes"), PUBLISHED, ids=str)
def test_triton_kernels_at_the_published_sizes(name, sizes, dtype):
    assert_twins(TritonKernels(), name, sizes, dtype, "cuda")


@pytest.mark.parametrize("suite", ["C++", "Triton"])
def test_a_token_is_in_range_even_if_no_logit_is_a_number(suite):
    kernels, device = (CpuKernels(library()), "cpu") if suite == "C++" else (TritonKernels(), TRITON_DEVICE)
    logits, draw, index = Cases(device=device, rows=7).sample(1, 100)
    assert set(kernels.sample(logits.fill_(torch.nan), draw, index).tolist()) <= set(range(100))


def test_the_plain_attention_gives_the_same_when_it_gathers_a_few_rows_at_a_time(monkeypatch):
    expected = PLAIN.ring_attention(*arguments("ring_attention", (2, 2, 16, 37)))
    monkeypatch.setattr("voxtick.engine.kernels.ring_attention.GATHERED_BYTES", 2 * 3 * 4096)
    torch.testing.assert_close(PLAIN.ring_attention(*arguments("ring_attention", (2, 2, 16, 37))), expected)


def test_triton_kernels_compile_for_a100_l4_and_h100():
    """Triton keeps its builds, and makes one anew when its source, its sizes or the compiler changes."""
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)  # It imports the tests' support.
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), "80", "89", "90"]
    builds = list(map(json.loads, subprocess.check_output(command, env=environment).splitlines()))
    assert [build["arch"] for build in builds] == [80, 89, 90] * len(PUBLISHED)
    assert all(build["bytes"] > 1000 and build["shared"] <= 99 * 1024 for build in builds)
