"""The feeder against moshi's state machine, for any words and any choices of the model."""

from hypothesis import given, settings
from hypothesis import strategies as st
from moshi.models.tts import Entry, StateMachine, TokenIds

from voxtick.engine.dsm.feeder import NEW_WORD, PAD, Feeder, Pacing

CARD = 100
small = st.integers(0, 3)
words_and_pauses = st.lists(
    st.lists(st.sampled_from([0, 1, 7, 8, 9]), max_size=4) | st.integers(1, 6), max_size=12
)


@settings(max_examples=300)
@given(st.builds(Pacing, small, small, small, small), words_and_pauses, st.randoms(use_true_random=False))
def test_moves_are_moshis_even_if_words_come_as_late_as_they_can(pacing, script, random):
    between = pacing.padding_between
    machine = StateMachine(TokenIds(CARD), pacing.lookahead, pacing.max_padding, pacing.initial_padding)
    state = machine.new_state(
        [
            Entry([], "", item)
            if isinstance(item, int)
            else Entry(item, "", len(item) + between - 1 if between else 0)
            for item in script
        ]
    )
    feeder, unsent, timed = Feeder(pacing), list(script), []
    while feeder.end_step is None or feeder.step < feeder.end_step + 4:
        while not feeder.can_step:
            if not unsent:
                feeder.text_ended = True
            elif isinstance(unsent[0], int):
                feeder.add_pause(unsent.pop(0))
            else:
                feeder.add_word(tuple(unsent.pop(0)))
        wants_word = random.random() < 0.5
        token, consumed = machine.process(feeder.step, state, NEW_WORD if wants_word else PAD)
        move = feeder.moves()[wants_word]
        started, word = feeder.take(move)
        timed += [word] if word else []
        assert (move.main + (move.second + 1) * CARD, started, feeder.end_step) == (
            token,
            consumed,
            state.end_step,
        )

    starts = [*state.consumption_times, state.end_step]
    assert timed == [(starts[i], starts[i + 1]) for i, item in enumerate(script) if isinstance(item, list)]
