"""A stream's codes are a function of its own input."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.stepping import FREE, PAD, speak, start, step, utterance

sampling = st.fixed_dictionaries(
    {"seed": st.integers(0, 2**64 - 1), "temperature": st.sampled_from([0.6, 0, 1.2])},
    optional={
        "top_k": st.sampled_from([0, 3, 900]),
        "top_p": st.sampled_from([0.3, 0.9]),
        "repetition_penalty": st.just(1.5),
        "cfg": st.sampled_from([1.0, 3.0]),
    },
)


@st.composite
def utterances(draw):
    text = utterance(draw(st.integers(0, 1000)), draw(st.integers(1, 10)), sampling=draw(sampling))
    if draw(st.booleans()):
        text.entries.insert(draw(st.integers(0, len(text.entries))), [PAD] * 4)
    return text


@pytest.fixture(scope="module", params=["checkpoint", "undistilled"])
def service(request):
    return start(request.getfixturevalue(request.param), 4)


@settings(max_examples=6)
@given(st.lists(utterances(), min_size=3, max_size=5), st.integers(0, 1000))
def test_codes_depend_on_neither_neighbours_nor_timing(service, texts, timing):
    step(service, [(slot, [FREE], None) for slot in range(service.batch_size)])
    for text, crowded in zip(texts, speak(service, texts, random.Random(timing)), strict=True):
        (alone,) = speak(service, [text])
        assert (crowded.codes, crowded.entry_steps) == (alone.codes, alone.entry_steps)
        np.testing.assert_allclose(crowded.pcm, alone.pcm, atol=1e-4)


def test_each_sampling_setting_reaches_its_slot(service):
    base = {"seed": 1, "temperature": 0.6}
    changes = [{}, {"seed": 2}, {"seed": 1 + 2**32}, {"seed": None}, {"seed": None}, {"temperature": 1.0}]
    changes += [{"top_k": 5}, {"top_p": 0.2}, {"repetition_penalty": 5}, {"cfg": 4.0}]
    heard = speak(service, [utterance(0, 8, sampling=base | change) for change in changes])
    assert len({str(each.codes) for each in heard}) == len(changes)


def test_a_strong_penalty_keeps_a_token_out_for_16_frames(checkpoint):
    def repeats(penalty):
        (heard,) = speak(start(checkpoint, 1), [utterance(0, 15, sampling={"repetition_penalty": penalty})])
        codes = np.array(heard.codes)[:, 1:9]
        return [int((codes[gap:] == codes[:-gap]).sum()) for gap in range(1, 20)]

    assert sum(repeats(1)[:16]) > 0
    penalized = repeats(10)
    assert sum(penalized[:16]) == 0 < sum(penalized[16:])
