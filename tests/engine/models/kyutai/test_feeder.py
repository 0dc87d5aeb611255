"""The feeder against moshi's state machine, for any words and any choices of the model."""

from collections import deque

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from moshi.models.tts import Entry, StateMachine, TokenIds

from voxtick.engine.interface.text_tokens import NEW_WORD, PAD
from voxtick.engine.models.kyutai.device.feeder import Feeder
from voxtick.engine.models.kyutai.host.script import Pacing, WordScript
from voxtick.engine.runtime.placement import Placement

CARD = 100
small = st.integers(0, 3)
words_and_pauses = st.lists(
    st.lists(st.sampled_from([0, 1, 7, 8, 9]), max_size=4) | st.integers(1, 6), max_size=12
)


@settings(max_examples=200)
@given(st.builds(Pacing, small, small, small, small), words_and_pauses, st.randoms(use_true_random=False))
def test_text_is_moshis_even_if_words_and_reports_come_as_late_as_they_can(pacing, script, random):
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
    host, device = WordScript(pacing), Feeder(pacing, 1, 1, Placement(torch.device("cpu"), torch.float32))
    device.assign(0, host)
    unsent, unread, timed, launched, bound = list(script), deque(), [], 0, 1000

    def read():
        report, consumed = unread.popleft()
        started, word = host.take(*report)
        assert started == consumed
        timed.extend([word] if word else [])

    while host.end_step is None or launched < host.end_step + 4:
        if len(unread) == 2 or (unread and random.random() < 0.2):
            read()
        elif host.can_step:
            wants_word = random.random() < 0.5
            token, consumed = machine.process(launched, state, NEW_WORD if wants_word else PAD)
            if not unread and random.random() < 0.3:  # as in a lead-in
                guessed, step = host.fork(1).advance(wants_word), host.advance(wants_word)
                assert guessed == step
                (main, second), (started, word) = step
                assert (main + (second + 1) * CARD, started) == (token, consumed)
                timed.extend([word] if word else [])
                device.assign(0, host)
                launched += 1
                continue
            device.receive([host.offer()])
            text, report = device.step(torch.tensor([0]), torch.tensor([NEW_WORD if wants_word else PAD]))
            main, second = text[0].tolist()
            assert main + (second + 1) * CARD == token
            unread.append((report[0].tolist(), consumed))
            launched += 1
        elif not unsent:
            host.end()
            bound = host.latest_end
        else:
            line = unsent.pop(0)
            host.add(line if isinstance(line, int) else tuple(line))

    assert host.end_step == state.end_step <= bound < 1000
    starts = [*state.consumption_times, state.end_step]
    assert timed == [(starts[i], starts[i + 1]) for i, item in enumerate(script) if isinstance(item, list)]
