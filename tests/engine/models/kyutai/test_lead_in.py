"""A start that guesses its steps gives what stepping one by one gives, and never costs much more."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.stepping import FREE, PAD, RESET, Utterance, speak, step, utterance

from voxtick.engine import Flag
from voxtick.engine.interface.config import Config
from voxtick.engine.interface.text_tokens import NEW_WORD
from voxtick.engine.models.kyutai.host.lead_in import HOST_COST, Guesser
from voxtick.engine.models.kyutai.host.script import Pacing, WordScript
from voxtick.engine.models.kyutai.model import KyutaiModel
from voxtick.engine.serving.service import Service

WIDTHS = [1, 2, 4, 8, 16]
LEAD_STEPS, START_STEPS = 17, 19


def free_rows():
    """As on a GPU, and whatever this machine's timings are."""
    return Guesser(lambda rows: 1, WIDTHS, 16)


@pytest.fixture(scope="module", params=["checkpoint", "undistilled", "cloning"])
def model(request):
    return KyutaiModel(3, Config(hf_repo=request.getfixturevalue(request.param), device="cpu", n_q=3))


def test_guessing_changes_no_code_flag_or_sample(model):
    """Prefixes of 12, 28, 44 and 60 frames leave a ring of 48 room for all, some or none of the guesses."""
    service = Service(model)
    texts = [utterance(seed, 1 + seed % 6, sampling={"seed": seed, "temperature": 0.9}) for seed in range(8)]
    texts[4].entries.insert(1, [PAD] * 3)
    texts[5] = replace(texts[5], sampling=texts[5].sampling | {"repetition_penalty": 1.5})
    model.stages.guesser = None
    expected = speak(service, texts)
    assert set(model.stages.start_passes) == {START_STEPS}

    model.stages.guesser = free_rows()
    for jitter in (None, random.Random(0)):
        for got, plain in zip(speak(service, texts, jitter), expected, strict=True):
            assert (got.codes, got.entry_steps, got.steps) == (plain.codes, plain.entry_steps, plain.steps)
            np.testing.assert_allclose(got.pcm, plain.pcm, atol=1e-5)
    assert min(model.stages.start_passes) <= 8


def test_a_model_with_steady_habits_starts_in_three_passes(checkpoint):
    model = KyutaiModel(1, Config(hf_repo=checkpoint, device="cpu", n_q=1, padding_bonus=100))
    model.stages.guesser, service = free_rows(), Service(model)
    speak(service, [utterance(seed, 8, abandon_after=20) for seed in range(6)])
    model.stages.start_passes.clear()
    speak(service, [utterance(9, 8, abandon_after=20)])
    assert model.stages.start_passes == {3: 1}


def test_a_slot_that_is_reset_or_freed_tells_no_more_of_its_last_pass(checkpoint):
    model = KyutaiModel(2, Config(hf_repo=checkpoint, device="cpu", n_q=2, initial_padding=9))
    model.stages.guesser, service = free_rows(), Service(model)
    speak(service, [Utterance([[1, 9]], abandon_after=2)])
    assert step(service, [(0, [FREE], None)])[1] == [0, 0]
    step(service, [(0, [RESET], None)])
    flags = [step(service, [(0, [RESET], None)])[1][0]] + [step(service)[1][0] for _ in range(9)]
    assert flags == [Flag.AR_STEP] * 9 + [Flag.MISSING_WORDS]
    flags = [step(service, [(1, [RESET], None)])[1]] + [step(service)[1] for _ in range(8)]
    assert flags == [[Flag.MISSING_WORDS, Flag.AR_STEP]] * 9


def test_timings_from_a_busy_warm_up_are_replaced_once_the_machine_is_quiet():
    def rows_guessed():
        lead = guesser.begin(WordScript(Pacing(0, 30, 8, 1)), LEAD_STEPS)
        guesser.plan([lead], 0, misses_tick=False)
        return len(lead.rows)

    is_busy = True
    guesser = Guesser(lambda rows: 3 * rows**2 if is_busy else 1, WIDTHS, 32)
    guesser.check_timings()
    assert rows_guessed() == 1
    is_busy = False
    guesser.check_timings()
    assert rows_guessed() == LEAD_STEPS


@settings(max_examples=150)
@given(
    pacing=st.builds(Pacing, *[st.integers(0, 3)] * 2, st.integers(0, 20), st.integers(0, 1)),
    row_cost=st.floats(0, 1),
    starters=st.integers(1, 5),
    others=st.integers(0, 3),
    misses_tick=st.booleans(),
    trust=st.floats(0.5, 0.999),
)
def test_a_start_whose_every_guess_is_wrong_costs_at_most_a_fifth_more(
    pacing, row_cost, starters, others, misses_tick, trust
):
    def seconds(rows):
        return 1 + row_cost * (rows - 1)

    guesser = Guesser(seconds, [*WIDTHS, 64], 32)
    guesser.predict = lambda choice: (True, trust)  # and never learns better
    leads = [guesser.begin(WordScript(pacing), LEAD_STEPS) for _ in range(starters)]
    for lead in leads:
        for _ in range(30):
            lead.script.add((7,))
    spent, plain_rows = 0, starters + others
    while leads[0].steps_left:
        guesser.plan(leads, others, misses_tick)
        if not leads[0].rows:
            break
        rows = others + sum(len(lead.rows) for lead in leads)
        spent += seconds(rows) / seconds(plain_rows) + HOST_COST + misses_tick
        for lead in leads:
            guesser.accept(lead, [PAD if row.wants_word else NEW_WORD for row in lead.rows])
    assert spent + START_STEPS - len(leads[0].texts) <= 1.2 * START_STEPS
