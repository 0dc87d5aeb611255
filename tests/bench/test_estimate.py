"""The trace of the GPU's path, and the estimates that are made from it."""

import json

import pytest
from typer.testing import CliRunner

from voxtick.bench.estimate.cards import Card
from voxtick.bench.estimate.sizing import milliseconds
from voxtick.bench.operations import Launch, Trace, trace_tick, weightless_network
from voxtick.cli.commands.bench import app
from voxtick.common.errors import VoxtickError
from voxtick.engine.interface.config import Config


@pytest.fixture(scope="module")
def published():
    return weightless_network(Config(), "full")


def estimate(tmp_path, *options):
    file = tmp_path / "estimate.json"
    done = CliRunner().invoke(app, ["estimate", "--json", str(file), *options], catch_exceptions=False)
    return json.loads(file.read_text()), done.output


def test_a_tick_of_the_published_model_has_few_operations_and_all_its_work(published):
    """moshi-server's has about 11,000 operations. Views count too, though they launch nothing."""
    trace = trace_tick(published, 1)
    assert 1000 < trace.operations <= 11_000 / 4 and len(trace.launches) <= 1200
    # A backbone layer has 4 + 2 square matrices of attention, a depth layer 4, and both a gated feed-forward.
    backbone = 16 * (6 * 2048**2 + 3 * 2048 * 5632)
    depth = 32 * 4 * (4 * 1024**2 + 3 * 1024 * 2048)
    assert 1 < sum(each.flops for each in trace.launches) / (2 * (backbone + depth)) < 1.2
    cache_per_step = sum(each.cache_bytes for each in trace.launches)
    assert cache_per_step == 2 * 2 * (16 * 2048 + 2 * 8 * 512)  # bytes, keys and values, backbone and Mimi


def test_a_launch_costs_its_overhead_and_the_slower_of_its_bytes_and_products():
    card = Card("", 1, gb_per_second=1, tflops_16_bit=1, tflops_float32=0.1, launch_microseconds=1000)
    launches = [Launch(2 * 10**6, 10**9), Launch(0, 10**9, True), Launch(0, 0, False, 10**6, 30)]
    assert milliseconds(Trace(launches=launches), 50, card) == pytest.approx(3 + 2 + 10 + 30)


def test_an_h100_is_estimated_to_carry_the_streams_that_the_docs_say(tmp_path):
    result, shown = estimate(tmp_path, "--gpu", "H100")
    assert list(result) == ["gpu", "assumptions", "ticks", "streams"]
    assert [list(tick) for tick in result["ticks"]] == [["rows", "context", "launches", "ms"]] * 10
    assert result["streams"]["compute"] >= 1600 and result["streams"]["memory"] >= 1200
    assert all(key in shown for key in result["assumptions"]) and "An estimate" in shown


def test_the_estimate_for_this_cpu_comes_with_the_measured_tick(tmp_path, checkpoint, monkeypatch):
    monkeypatch.setattr("voxtick.bench.roofline.STREAMED_BYTES", 2**20)
    result, _ = estimate(tmp_path, "--gpu", "cpu", "--model", str(checkpoint), "--n-q", "2")
    assert result["assumptions"]["codebooks"] == 2
    assert all(tick["ms"] > 0 and tick["measured_ms"] > 0 for tick in result["ticks"])


def test_an_unknown_card_is_named_with_the_known_ones(tmp_path):
    with pytest.raises(VoxtickError, match=r"h100.*not 'h1000'"):
        estimate(tmp_path, "--gpu", "h1000")
