"""Each tuned kernel against its PyTorch twin. Without a GPU, Triton's are interpreted, and compiled apart."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_cases import ODD, PUBLISHED, Cases

from voxtick.engine.kernels.cpu.build import library
from voxtick.engine.kernels.cpu.linear import PackedLinear
from voxtick.engine.kernels.cpu.operations import CpuKernels
from voxtick.engine.kernels.cuda.operations import TritonKernels
from voxtick.engine.kernels.linear import Norm, TorchLinear, Weights
from voxtick.engine.kernels.suite import PLAIN

TRITON_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCE = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


@pytest.fixture(scope="module", params=["-march=native", "-march=x86-64"])
def built(request):
    """Plain x86-64 takes the portable code, as an ARM machine does."""
    if request.param != "-march=native" and platform.machine() != "x86_64":
        pytest.skip("not an x86-64 machine")
    return library() if request.param == "-march=native" else library(request.param)


def assert_twins(kernels, name, sizes, dtype=torch.float32, device="cpu"):
    ours, theirs = (getattr(Cases(dtype, device), name)(*sizes) for _ in range(2))
    got, expected = getattr(kernels, name)(*ours), getattr(PLAIN, name)(*theirs)
    tolerance = {"atol": TOLERANCE[dtype], "rtol": TOLERANCE[dtype]} if name != "sample" else {}
    torch.testing.assert_close(got, expected, **tolerance)
    if name.endswith("attention"):  # the cache
        torch.testing.assert_close(ours[1], theirs[1], equal_nan=True, **tolerance)


@pytest.mark.parametrize(("name", "sizes"), [case for case in PUBLISHED + ODD if case[0] != "gate"], ids=str)
def test_cpp_kernels(built, name, sizes):
    assert_twins(CpuKernels(built), name, sizes)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize(("name", "sizes"), ODD, ids=str)
def test_triton_kernels(name, sizes, dtype):
    """The interpreter has no bfloat16."""
    assert_twins(TritonKernels(), name, (*sizes, 2) if name == "sample" else sizes, dtype, TRITON_DEVICE)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("name", "sizes"), PUBLISHED, ids=str)
def test_triton_kernels_at_the_published_sizes(name, sizes, dtype):
    assert_twins(TritonKernels(), name, sizes, dtype, "cuda")


@pytest.mark.parametrize("suite", ["C++", "Triton"])
def test_a_token_is_in_range_even_if_no_logit_is_a_number(suite):
    kernels, device = (CpuKernels(library()), "cpu") if suite == "C++" else (TritonKernels(), TRITON_DEVICE)
    logits, draw, index = Cases(device=device).sample(1, 100, 1)
    assert set(kernels.sample(logits.fill_(torch.nan), draw, index).tolist()) <= set(range(100))


def test_triton_kernels_compile_for_a100_l4_and_h100(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), "80", "89", "90"]
    builds = list(map(json.loads, subprocess.check_output(command, env=environment).splitlines()))
    assert [build["arch"] for build in builds] == [80, 89, 90] * len(PUBLISHED)
    assert all(build["bytes"] > 1000 and build["shared"] <= 99 * 1024 for build in builds)


@settings(max_examples=60)
@given(
    rows=st.sampled_from([1, 2, 5, 7, 16, 50]),
    inputs=st.sampled_from([2, 7, 64, 257, 600]),
    outputs=st.sampled_from([1, 9, 16, 100]),
    storage=st.sampled_from(["float32", "bfloat16", "int8"]),
    extras=st.sampled_from(["none", "bias", "rms and gate", "layer norm", "groups", "windows"]),
    adds=st.booleans(),
)
def test_packed_linear_layers(built, rows, inputs, outputs, storage, extras, adds):
    normal = Cases().normal
    matrix, x = normal(2 * outputs, inputs) / inputs**0.5, normal(rows, inputs)
    if extras == "groups":
        matrix, x = matrix.view(2, outputs, inputs), normal(rows, 2 * inputs)
    if extras == "windows":
        x = normal(3, rows + inputs).unfold(1, inputs, 1)
    weights = Weights(
        matrix.bfloat16().float() if storage == "bfloat16" else matrix,
        normal(2 * outputs) if extras == "bias" else None,
        {"rms and gate": Norm(normal(inputs), None, 1e-8), "layer norm": Norm(*normal(2, inputs), 1e-5)}.get(
            extras
        ),
        gated=extras == "rms and gate",
    )
    ours, theirs = PackedLinear(built, weights, storage == "int8"), TorchLinear(weights, storage == "int8")
    base = normal(*theirs(x).shape) if adds else None
    expected = theirs(x, base.clone() if adds else None)
    tolerance = 5e-4 if storage == "int8" else 2e-5  # It rounds the inputs to 16 bits too.
    torch.testing.assert_close(ours(x, base), expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(("storage", "size"), [("float32", 4), ("bfloat16", 2), ("int8", 1)])
def test_a_row_is_the_same_to_the_bit_beside_any_others(built, storage, size):
    matrix, x = Cases().normal(64, 512), Cases().normal(20, 512)
    matrix = matrix.bfloat16().float() if storage == "bfloat16" else matrix
    linear = PackedLinear(built, Weights(matrix), storage == "int8")
    assert linear.weight_bytes == size * matrix.numel()
    x[1], x[2, 0], x[3] = x[1] * 1e6, torch.nan, 0
    together = linear(x)
    assert torch.equal(together[:1], linear(x[:1]))
    assert together[2].isnan().all() and not together[3].any()
