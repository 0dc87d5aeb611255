"""A NaN or an infinity ends one stream, and leaves no trace in its slot or its neighbours."""

import numpy as np
import pytest
import torch
from support.stepping import speak, start, step, utterance

from voxtick.engine import Flag
from voxtick.engine.models.kyutai import model


def poison_backbone(network):
    network.cache.pool[:, network.cache._owned[0]] = torch.nan


def poison_codec(network):
    network.codec.cache.pool[:, network.codec.cache._owned[0]] = torch.inf


def poison_depth(network):
    head = network._depth._heads[-1]

    def once(x):
        network._depth._heads[-1] = head
        return head(x).index_fill(0, torch.tensor([0]), torch.inf)

    network._depth._heads[-1] = once


def run(service, poison=None):
    """Poisons slot 0 after its seventh frame. Returns the codes of slots 0 and 1, and the errors."""
    updates, playing = [*utterance(1, 8).updates(0), *utterance(2, 8).updates(1)], {0, 1}
    heard, errors = [[], []], {}
    for count in range(1000):
        if poison and len(heard[0]) == 7:
            with torch.inference_mode():
                poison()
            poison = None
        pcm, flags, codes = step(service, updates if count == 0 else ())
        assert np.isfinite(pcm).all()
        errors |= service.errors
        for slot in (0, 1):
            heard[slot] += [(codes[slot].tolist(), pcm[slot])] * bool(flags[slot] & Flag.HAS_PCM)
        if not (playing := {slot for slot in playing if not flags[slot] & Flag.IS_EOS}):
            return heard, errors
    raise AssertionError("a stream did not end")


def assert_same(got, expected):
    assert [codes for codes, _ in got] == [codes for codes, _ in expected]
    np.testing.assert_allclose([pcm for _, pcm in got], [pcm for _, pcm in expected], atol=1e-4)


@pytest.mark.parametrize("eager", [False, True], ids=["tuned", "plain"])
def test_one_stream_ends_and_its_slot_and_its_neighbour_are_unharmed(checkpoint, eager, monkeypatch):
    networks, build = [], model.KyutaiNetwork
    monkeypatch.setattr(model, "KyutaiNetwork", lambda *given: networks.append(build(*given)) or networks[-1])
    # The scheduler orders the rows by the clock, and `poison_depth` needs slot 0 in the first.
    tick = model.KyutaiModel.tick
    monkeypatch.setattr(model.KyutaiModel, "tick", lambda self, slots: tick(self, sorted(slots)))
    service = start(checkpoint, 2, eager=eager)
    expected, _ = run(service)
    for poison in (poison_backbone, poison_depth, poison_codec):
        heard, errors = run(service, lambda poison=poison: poison(networks[0]))
        assert errors == {0: "the model's output was not finite"}
        assert_same(heard[0], expected[0][:7])
        assert_same(heard[1], expected[1])
    heard, errors = run(service)
    assert not errors
    assert_same(heard[0], expected[0])


def test_a_prefix_whose_saved_state_is_spoilt_is_run_again(cloning, monkeypatch):
    saved, save = [], model.KyutaiNetwork.save
    monkeypatch.setattr(model.KyutaiNetwork, "save", lambda *given: saved.append(save(*given)) or saved[-1])
    service, text = start(cloning, 1), utterance(1, 3)
    (expected,) = speak(service, [text])
    with torch.inference_mode():
        saved[-1][2].fill_(torch.nan)
    flags = step(service, text.updates(0))[1]
    while not flags[0] & Flag.IS_EOS:
        flags = step(service)[1]
    assert "not finite" in service.errors[0]
    assert speak(service, [text])[0].codes == expected.codes
