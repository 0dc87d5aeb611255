"""The C++ kernels against their PyTorch twins."""

import platform
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.kernel_cases import ODD, PUBLISHED, Cases, assert_twins
from support.linear_cases import (
    EXTRAS,
    STORAGES,
    assert_largest_sums_fit,
    assert_near,
    assert_rows_are_independent,
    layer_and_input,
)

from voxtick.bench.accuracy import divergence
from voxtick.engine.interface.config import Config
from voxtick.engine.kernels.cpu.build import library
from voxtick.engine.kernels.cpu.linear import PackedLinear
from voxtick.engine.kernels.cpu.operations import CpuKernels
from voxtick.engine.kernels.linear import TorchLinear, Weights
from voxtick.engine.models.kyutai.model import KyutaiModel
from voxtick.engine.models.kyutai.rehearsal import Forced, logit_errors, rehearse


@pytest.fixture(scope="module", params=["-march=native", "-march=x86-64"])
def built(request):
    """Plain x86-64 takes the portable code, as an ARM machine does."""
    if request.param != "-march=native" and platform.machine() != "x86_64":
        pytest.skip("not an x86-64 machine")
    return library() if request.param == "-march=native" else library(request.param)


@pytest.mark.parametrize(
    ("name", "sizes"), [case for case in PUBLISHED + ODD if case[0] in vars(CpuKernels)], ids=str
)
def test_cpp_kernels(built, name, sizes):
    assert_twins(CpuKernels(built), name, sizes)


@settings(max_examples=60)
@given(
    rows=st.sampled_from([1, 2, 5, 7, 16, 50]),
    inputs=st.sampled_from([2, 7, 64, 257, 600]),
    outputs=st.sampled_from([1, 9, 16, 100]),
    storage=st.sampled_from(STORAGES),
    extras=st.sampled_from([*EXTRAS, "windows"]),
    adds=st.booleans(),
)
def test_packed_linear_layers(built, rows, inputs, outputs, storage, extras, adds):
    weights, x = layer_and_input(rows, inputs, outputs, extras)
    ours, theirs = PackedLinear(built, weights, storage), TorchLinear(weights, storage)
    base = Cases().normal(*theirs(x).shape) if adds else None
    expected = theirs(x, base.clone() if adds else None)
    assert_near(ours(x, base), expected, storage)


@pytest.mark.parametrize("storage", STORAGES)
def test_a_row_is_the_same_to_the_bit_beside_any_others(built, storage):
    assert_rows_are_independent(partial(PackedLinear, built), storage)


@pytest.mark.parametrize("storage", ["int8", "int4"])
def test_the_largest_integer_sums_fit(built, storage):
    assert_largest_sums_fit(partial(PackedLinear, built), storage)


@pytest.mark.parametrize(("storage", "bits"), [(None, 32), ("bfloat16", 16), ("int8", 8), ("int4", 4.5)])
def test_bits_per_weight(storage, bits):
    matrix = Cases().normal(64, 512)
    assert PackedLinear(library(), Weights(matrix), storage).weight_bytes == bits / 8 * matrix.numel()


def test_float32_weights_that_came_as_bfloat16_stay_so():
    matrix = Cases().normal(64, 512).bfloat16().float()
    assert PackedLinear(library(), Weights(matrix), None).weight_bytes == 2 * matrix.numel()


@pytest.mark.parametrize("eager", [False, True])
def test_rounded_weights_stay_close_to_float32(checkpoint, eager, caplog):
    int8, int4 = divergence(
        Config(hf_repo=checkpoint, device="cpu", eager=eager), ["int8", "int4"], frames=10
    )
    assert 0.001 < int8.logit_error < 0.02 and 0 < int8.kl_divergence < 1e-3 and int8.same_best > 0.9
    assert 0.02 < int4.logit_error < 0.15 and 0 < int4.kl_divergence < 0.02 and int4.same_best > 0.7
    assert "serving more slowly" not in caplog.text


def test_the_depth_layers_give_the_same_bits_in_one_call(checkpoint):
    model = KyutaiModel(3, Config(hf_repo=checkpoint, device="cpu", dtype="int4"))
    in_one_call = rehearse(model, 2)
    with model.eagerly(Forced(in_one_call, model.place.kernels)):
        assert not logit_errors(rehearse(model, 2), in_one_call).any()
