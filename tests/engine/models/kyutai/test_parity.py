"""Greedy codes, word steps and PCM equal moshi's."""

import random
from dataclasses import replace

import pytest
from safetensors.numpy import load_file
from support.oracle import Oracle, assert_same_speech
from support.stepping import PAD, Utterance, speak, start, utterance

from voxtick.bench.synthetic import write_checkpoint


def check(folder, utterances, slots=2, **settings):
    got = speak(start(folder, slots, **settings), utterances, random.Random(0))
    assert_same_speech(got, Oracle(folder, **settings).speak(utterances))
    return got


@pytest.mark.parametrize("model", ["checkpoint", "undistilled"])
def test_stalling_streams_that_reuse_slots_and_wrap_their_rings(model, request):
    lengths = [21, 1, 12, 2, 14, 3, 7]
    got = check(request.getfixturevalue(model), [utterance(*pair) for pair in enumerate(lengths)], slots=3)
    assert got[0].steps > 2 * 48, "the backbone's ring must wrap twice"
    assert any(heard.waits for heard in got)


def test_all_32_codebooks(tmp_path):
    write_checkpoint(tmp_path, "tiny")
    check(tmp_path, [utterance(1, 4), utterance(2, 3)])


def test_prepacked_weights_and_rings_that_end_within_a_page(make_checkpoint):
    check(make_checkpoint(dim=256, depformer_dim=64, context=37), [utterance(1, 12), utterance(2, 3)])


def test_pauses_anywhere(checkpoint):
    words = utterance(0, 6).entries
    check(
        checkpoint,
        [
            Utterance([*words[:2], [PAD] * 13, *words[2:]]),
            Utterance([[PAD] * 5, *words[:3], [PAD], [PAD] * 3, words[3], [PAD] * 2, *words[4:]]),
            Utterance([*words[:2], [PAD] * 9]),
        ],
        n_q=2,
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"n_q": 1},
        {"n_q": 5},
        {"cfg_coef": 3.5},
        # These act on the text alone, and the first acoustic codebook has the delay that all others have.
        {"n_q": 2, "padding_bonus": 25.0},
        {"n_q": 2, "padding_between": 0, "max_padding": 2, "initial_padding": 0, "final_padding": 7},
        {"n_q": 2, "padding_between": 3, "initial_padding": 5},
    ],
    ids=str,
)
def test_settings(checkpoint, settings):
    check(checkpoint, [utterance(1, 8), utterance(2, 5)], **settings)


@pytest.mark.parametrize("settings", [{"cfg_coef": 1.0}, {"cfg_coef": 2.7, "n_q": 4}], ids=str)
def test_settings_without_distilled_guidance(undistilled, settings):
    check(undistilled, [utterance(1, 6), utterance(2, 3)], **settings)


def test_a_model_without_lookahead(make_checkpoint):
    folder = make_checkpoint(demux_second_stream=False, tts_config={"audio_delay": 0.8})
    check(folder, [utterance(1, 8), utterance(2, 1)])


@pytest.mark.parametrize("model", ["checkpoint", "undistilled"])
def test_each_slot_has_its_own_guidance_and_padding_bonus(model, request):
    folder = request.getfixturevalue(model)
    texts = [utterance(1, 5, sampling={"cfg": 3.0, "padding_bonus": 30}), utterance(2, 5)]
    expected = Oracle(folder, cfg_coef=3.0, padding_bonus=30).speak(texts[:1]) + Oracle(folder).speak(
        texts[1:]
    )
    assert_same_speech(speak(start(folder, 2), texts), expected)


def test_an_inline_voice_fills_one_speaker_place_beside_the_same_voice_in_two(checkpoint):
    oracle, text = Oracle(checkpoint), utterance(1, 5)
    inline = replace(text, voice=load_file(oracle.voices[text.voice])["speaker_wavs"])
    got = speak(start(checkpoint, 2), [inline, text])
    assert_same_speech(got, oracle.speak([text], places=1) + oracle.speak([text], places=2))
    assert got[0].codes != got[1].codes


def test_an_abandoned_stream_leaves_nothing_in_its_slot(checkpoint):
    abandoned = [utterance(1, 30, abandon_after=7), utterance(2, 30, abandon_after=60)]
    text = utterance(3, 6)
    assert_same_speech(speak(start(checkpoint, 1), [*abandoned, text])[2:], Oracle(checkpoint).speak([text]))
