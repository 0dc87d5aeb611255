"""The GPU's code path: fixed shapes, padding rows and bfloat16. All but the marked tests run on a CPU."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from moshi.models import lm
from support.oracle import Oracle, assert_same_speech
from support.stepping import speak, start, utterance
from support.tracing import HostSync, trace
from torch._subclasses import FakeTensorMode

from voxtick.bench.shapes import PREFIX_MODEL
from voxtick.engine.interface.config import Config
from voxtick.engine.interface.slots import Sampling
from voxtick.engine.kernels import suite
from voxtick.engine.kernels.cuda.operations import TritonKernels
from voxtick.engine.models.kyutai import attention_cost
from voxtick.engine.models.kyutai.model import KyutaiModel
from voxtick.engine.models.kyutai.stages import Stages
from voxtick.engine.runtime.graphs import CudaCapture, bucket_widths
from voxtick.engine.runtime.placement import Tuning
from voxtick.engine.serving.service import Service
from voxtick.voices.embedding import check_embedding

WITHOUT_GPU = pytest.mark.skipif(torch.cuda.is_available(), reason="Triton interprets only without a GPU")
SHORT_DELAY = {"audio_delay": 0.16, "second_stream_ahead": 2}


def mixed_utterances():
    settings = [
        {},
        {"top_p": 0.8},
        {"top_k": 0},
        {"repetition_penalty": 1.4},
        {"temperature": 0},
        {"cfg": 3.0},
    ]
    lengths = [15, 3, 8, 5, 9, 2]
    return [
        utterance(seed, length, sampling={"seed": seed, "temperature": 0.7} | change)
        for seed, (length, change) in enumerate(zip(lengths, settings, strict=True))
    ]


SYNCS = {
    "item": lambda x: x.sum().item(),
    "if": lambda x: bool(x[0]),
    "tolist": lambda x: x.tolist(),
    "numpy": np.asarray,
    "mask": lambda x: x[x > 1],
    "where": lambda x: torch.where(x > 1),
    "repeats": lambda x: x.repeat_interleave(x),
    "slice": lambda x: x[: x[1]],
}


@pytest.mark.parametrize("sync", SYNCS)
@torch.inference_mode()
def test_a_trace_refuses_what_a_cuda_graph_cannot_record(sync):
    """The tests below rely on it to find such code in a tick."""
    with pytest.raises(HostSync):
        trace(partial(SYNCS[sync], torch.arange(4)))


@torch.inference_mode()
def test_a_replay_runs_no_python_and_works_on_the_same_tensors():
    total, steps = torch.zeros(2), [1]
    replay = trace(lambda: total.add_(torch.tensor([0.0, 1.0]).add_(steps[0])))
    steps[0] = 100
    replay()
    assert total.tolist() == [2, 4]


@pytest.mark.parametrize(
    "kind", [{}, {"distilled": False}, PREFIX_MODEL], ids=["distilled", "doubled", "prefix"]
)
def test_replayed_traces_equal_the_eager_tick(make_checkpoint, kind):
    folder = make_checkpoint(context=70, **kind)  # two sizes of cache window
    texts = mixed_utterances()
    if kind is not PREFIX_MODEL:
        texts[1].voice = ["team/bob.wav", "default.wav"]
    model = KyutaiModel(4, Config(hf_repo=folder, device="cpu", n_q=3), trace, Tuning())
    assert model.uses_graphs
    got = speak(Service(model), texts, random.Random(0))
    assert got[0].steps > 70
    assert_same_speech(got, speak(start(folder, 4, n_q=3), texts))


@WITHOUT_GPU
def test_the_whole_gpu_path_passes_its_warm_up_and_gives_moshis_codes(make_checkpoint, monkeypatch):
    """Traces stand in for graphs, and Triton is interpreted, which is slow enough to want a short delay."""
    monkeypatch.setitem(attention_cost.BYTES_AND_LAUNCHES, "cpu", (1, 1))
    monkeypatch.setattr(Stages, "_time", lambda *_: 0.01)  # An interpreter's times mean nothing.
    folder = make_checkpoint(num_layers=1, num_heads=2, depformer_num_layers=1, tts_config=SHORT_DELAY)
    model = KyutaiModel(
        2, Config(hf_repo=folder, device="cpu", n_q=2, temp=0), trace, Tuning(TritonKernels())
    )
    assert model.uses_graphs and model.place.kernels.name == "Triton"
    texts = [utterance(1, 1), utterance(2, 2)]
    assert_same_speech(speak(Service(model), texts), Oracle(folder, n_q=2).speak(texts))


def test_a_failed_capture_is_reported_and_the_engine_serves_without_graphs(checkpoint, caplog):
    def syncing(function):
        return trace(lambda: (function(), bool(torch.rand(9).sum() > 1)))

    model = KyutaiModel(2, Config(hf_repo=checkpoint, device="cpu", temp=0), syncing, Tuning())
    assert not model.uses_graphs
    assert "cannot use the PyTorch kernels in graphs" in caplog.text
    assert model.info.path == "PyTorch kernels" and "in graphs" in model.info.degraded
    assert_same_speech(speak(Service(model), [utterance(1, 3)]), Oracle(checkpoint).speak([utterance(1, 3)]))


@pytest.mark.parametrize("kernels", [suite.PLAIN, TritonKernels()], ids=lambda kernels: kernels.name)
def test_every_tensor_is_on_the_models_device(undistilled, kernels):
    """Fake tensors refuse to mix devices, as CUDA does."""
    model = KyutaiModel(2, Config(hf_repo=undistilled, device="meta", dtype="bfloat16"))
    model.open(0, (check_embedding(np.ones((1, 512, 125)), 512),), Sampling())
    network, rows = model.network, torch.zeros(2, dtype=torch.long, device="meta")
    network.sampler.fixed_shapes = True
    with model.eagerly(kernels), torch.inference_mode(), FakeTensorMode(allow_non_fake_inputs=True):
        network.text_stage(rows, 2)
        network.depth_stage(rows, 8)
        network.codec_stage(rows, 2)
    assert network.cache.pool.is_meta


@pytest.mark.parametrize("slots", [1, 3, 8, 17, 100, 1000])
def test_bucket_widths_rise_to_the_slot_count_with_bounded_padding(slots):
    widths = bucket_widths(slots)
    assert widths == sorted(set(widths))
    assert widths[-1] == slots
    assert all(
        min(width for width in widths if width >= rows) <= max(16, 1.5 * rows) for rows in range(1, slots + 1)
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_bfloat16_logits_are_as_close_to_float32_as_moshis_are(checkpoint, monkeypatch, device):
    """Greedy codes soon part ways in bfloat16, so each choice is forced to that of moshi in float32.

    Rounding falls differently on each processor, and moves one utterance's ratio by a fifth either way.
    """
    texts, reference = [utterance(seed, 15) for seed in range(4)], []

    def one_by_one(run):
        for text in texts:
            run([text])

    def recording(logits, *settings):
        reference.append((logits.flatten().clone(), logits.argmax().item()))
        return logits.argmax(-1)

    def mean_error(module, sampling_function, run):
        expected, errors = iter(reference), []

        def forced(logits, *settings):
            # Unlike moshi, the engine does not choose the tokens that the delay discards.
            wanted, token = next(pair for pair in expected if len(pair[0]) == logits.shape[-1])
            errors.append(((logits.flatten().cpu() - wanted).norm() / wanted.norm()).item())
            return torch.full(logits.shape[:-1] if module is lm else (1,), token, device=logits.device)

        monkeypatch.setattr(module, sampling_function, forced)
        one_by_one(run)
        assert next(expected, None) is None
        return sum(errors) / len(errors)

    service = start(checkpoint, 1, device=device, dtype="bfloat16", eager=True)
    monkeypatch.setattr(lm, "sample_token", recording)
    one_by_one(Oracle(checkpoint).speak)
    moshis = mean_error(lm, "sample_token", Oracle(checkpoint, dtype=torch.bfloat16).speak)
    ours = mean_error(suite, "sample", partial(speak, service))
    assert 0 < ours < 1.25 * moshis


@pytest.mark.cuda
@pytest.mark.parametrize("model", ["checkpoint", "undistilled"])
def test_cuda_graphs_give_moshis_codes(model, request):
    folder, texts = request.getfixturevalue(model), [utterance(*pair) for pair in enumerate([20, 3, 8, 5, 9])]
    engine = KyutaiModel(4, Config(hf_repo=folder, device="cuda", dtype="float32", temp=0))
    assert engine.uses_graphs and engine.place.kernels.name == "Triton"
    assert_same_speech(speak(Service(engine), texts, random.Random(0)), Oracle(folder).speak(texts))


@pytest.mark.cuda
@torch.inference_mode()
def test_a_spoilt_capture_leaves_the_next_one_working():
    capture, count = CudaCapture(torch.device("cuda")), torch.zeros(1, device="cuda")
    with pytest.raises(RuntimeError):
        capture(lambda: (count + 1).item())
    capture(lambda: count.copy_(count + 1))()
    assert count.item() == 2  # once before the capture, and once replayed


@pytest.mark.cuda
def test_cuda_graphs_record_in_bfloat16(checkpoint):
    engine = KyutaiModel(4, Config(hf_repo=checkpoint, device="cuda"))
    assert engine.uses_graphs and engine.place.kernels.name == "Triton"
    for heard in speak(Service(engine), mixed_utterances()):
        assert 0.01 < torch.tensor(heard.pcm[-1]).std() < 1
