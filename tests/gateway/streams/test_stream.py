"""The stream core, without an engine."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.streams import SILENCE, new_stream

from voxtick.common.errors import RequestError
from voxtick.common.turns import finish
from voxtick.engine.interface.messages import EndInput, Hold, Push
from voxtick.engine.interface.slots import IS_EOS, Flag, Word, WordTime
from voxtick.gateway.streams.events import Flushed, Spoken, Starved


def take_events(stream):
    return [event for _, event in stream.events.take(1000, 1000).events]


def speaking(text, **settings):
    stream = new_stream(**settings)
    finish(stream.text.add_text(f"{text} "))
    stream.begin_segment()
    return stream


def test_a_rewound_segment_is_fed_again_with_its_seed_and_repeats_no_word():
    stream = new_stream()
    finish(stream.text.add_text("One two three "))
    finish(stream.text.end())
    first, commands = stream.begin_segment(), stream.take_commands()
    for heard in (2, 1):
        for index in range(heard):
            stream.text.on_word(WordTime(index, index + 1))
        assert stream.segments.rewind() and stream.wants_slot and not stream.is_generated
        assert (stream.begin_segment(), stream.take_commands()) == (first, commands)
    assert first.sampling.seed is not None
    assert not stream.segments.rewind(), "it may be what stops the engine"
    for index in range(3):
        stream.text.on_word(WordTime(index, index + 1))
    assert [(word.text, word.start_s) for word in take_events(stream)] == [
        ("One", 0),
        ("two", 1),
        ("three", 2),
    ]


def test_a_segment_that_has_been_heard_is_not_rewound():
    stream = speaking("One")
    stream.take_commands()
    stream.on_frame(SILENCE, 0, 0)
    assert not stream.segments.rewind()


def test_every_piece_comes_back_once_and_one_with_nothing_to_say_takes_no_time():
    stream = speaking("( 9:45 🙂 ok")
    finish(stream.text.end())
    assert stream.take_commands() == [Push(0, [Word("9"), Word("45"), Word("ok")]), EndInput(0)]
    for time in [(0.2, 0.4), (0.4, 0.9), (1.0, 1.5)]:
        stream.text.on_word(WordTime(*time))
    events = take_events(stream)
    assert events == [
        Spoken("(", "", 0, 0),
        Spoken("9:45", "9 45", 0.2, 0.9),
        Spoken("🙂", "", 0.9, 0.9),
        Spoken("ok", "ok", 1, 1.5),
    ]


def test_the_flush_delay_depends_on_the_last_word_and_ignores_stale_hunger():
    stream = speaking("Let me")
    stream.take_commands()
    stream.on_starved(2)
    assert stream.text.stall_delay == 2
    finish(stream.text.add_text("check. "))
    stream.take_commands()
    assert stream.text.stall_delay is None
    stream.on_starved(2)
    assert stream.text.stall_delay is None
    stream.on_starved(3)
    assert stream.text.stall_delay == 0.5


@pytest.mark.parametrize(
    ("text", "delay"), [("Hi.", 0.5), ("Hi.🙂", 0.5), ("Hi", 2), ("$4.", 2), ("<brea", 2), (" ", None)]
)
def test_text_that_is_held_back_is_flushed_too_though_it_has_no_slot(text, delay):
    stream = new_stream()
    finish(stream.text.add_text(text))
    assert (stream.wants_slot, stream.text.stall_delay) == (False, delay)


def test_each_flush_is_confirmed_once_and_in_its_place():
    stream = speaking("One")
    for text in ("", "🙂", "two"):
        finish(stream.text.flush(confirm=True))
        finish(stream.text.add_text(text))
    assert stream.take_commands() == [Push(0, [Word("One")]), EndInput(0)]
    stream.text.on_word(WordTime(0, 1))
    assert take_events(stream) == [Spoken("One", "One", 0, 1)]
    stream.on_segment_finished()
    assert take_events(stream) == [Flushed(), Flushed(), Spoken("🙂", "", 1, 1), Flushed()]
    assert not stream.wants_slot


def test_waiting_for_words_is_told_once_until_there_is_more_audio():
    stream = speaking("One")
    for entries in (1, 2, 3):
        stream.take_commands()
        stream.on_starved(entries)
        finish(stream.text.add_text("more "))
    assert take_events(stream) == [Starved()]
    stream.take_commands()
    stream.on_frame(SILENCE, 0, Flag.HAS_PCM)
    stream.on_starved(4)
    assert stream.events.take(10, 10).events == [(1, Starved())]


def test_the_text_limit_is_on_what_is_queued_and_not_on_the_whole():
    stream = new_stream(max_queued_text=100)
    for _ in range(1000):
        finish(stream.text.add_text('<break time="1s"/>word'))
        finish(stream.text.flush(confirm=True))
        stream.begin_segment()
        stream.take_commands()
        stream.text.on_word(WordTime(0, 1))
        stream.on_segment_finished()
        assert len(take_events(stream)) == 2
    with pytest.raises(RequestError, match="more than 100"):
        for _ in range(7):
            finish(stream.text.flush(confirm=True))


def test_the_engine_holds_no_more_of_a_long_text_than_of_a_short_one():
    def most_held(words):
        stream, held, most = speaking("word " * words), 0, 0
        for _ in range(words):
            held += sum(len(push.entries) for push in stream.take_commands())
            most, held = max(most, held), held - 1
            stream.text.on_word(WordTime(0, 1))
        return most

    assert most_held(500) == most_held(5000) < 128


def test_a_slow_listener_holds_its_slot_until_half_the_backlog_is_gone():
    stream = speaking("Hi", max_buffered=0.8)
    stream.take_commands()
    for _ in range(10):
        assert stream.take_commands() == []
        stream.on_frame(SILENCE, 0, Flag.HAS_PCM)
    assert stream.take_commands() == [Hold(0, True)]
    for _ in range(6):
        assert stream.take_commands() == []
        stream.events.take(1, 1)
    assert stream.take_commands() == [Hold(0, False)]


@given(st.text("fEw", max_size=30), st.lists(st.tuples(st.integers(1, 4), st.integers(1, 3)), min_size=1))
def test_batches_of_any_size_keep_the_order_and_stop_at_each_end_of_a_segment(kinds, sizes):
    queue, taken = new_stream().events, []
    for index, kind in enumerate(kinds):
        if kind == "w":
            queue.put(index)
        else:
            queue.put_frame(index, IS_EOS * (kind == "E"))
    for most_frames, most_events in itertools.cycle(sizes):
        if not queue:
            break
        pcm, flags, events = queue.take(most_frames, most_events)
        assert (pcm or events) and len(pcm) <= most_frames and len(events) <= most_events
        for earlier, (position, event) in enumerate(events):
            pcm.insert(position + earlier, event)
        assert flags == [IS_EOS * (kinds[index] == "E") for index in pcm if kinds[index] != "w"]
        assert "E" not in [kinds[index] for index in pcm[:-1]]
        taken += pcm
    assert taken == list(range(len(kinds)))


def test_a_long_text_goes_to_the_engine_in_whole_sentences_and_a_short_one_all_at_once():
    sentence = "One two three four five six seven. "
    (push,) = speaking(sentence * 20).take_commands()
    assert len(push.entries) == 14
    finish((stream := speaking(sentence * 9)).text.end())
    push, end = stream.take_commands()
    assert (len(push.entries), end) == (63, EndInput(0))
    finish((stream := speaking('Hi <break time="30s"/>' * 9)).text.end())
    assert len(stream.take_commands()[0].entries) == 2


@pytest.mark.parametrize("seed", range(20))
def test_giving_way_at_any_moment_loses_no_word_and_confirms_no_flush_early(seed):
    rng, finished = random.Random(seed), 0
    stream, written, events, in_engine, said = new_stream(), [], [], [], []
    script = [rng.choice(["word", "word", "word", "end.", "🙂", None]) for _ in range(rng.randrange(150))]
    segments = stream.segments
    while not stream.is_generated:
        for _ in range(rng.choice([0, 1, 80]) if script else 0):
            if script:
                written.append(word := script.pop())
                finish(stream.text.add_text(f"{word} ") if word else stream.text.flush())
        if not (script or stream.input.has_ended):
            finish(stream.text.end())
        if stream.wants_slot:
            stream.begin_segment()
        if segments.current:
            segments.gives_way |= rng.random() < 0.2
            pushes = [each for each in stream.take_commands() if isinstance(each, Push)]
            in_engine += [word.text for push in pushes for word in push.entries]
            if in_engine:
                said.append(in_engine.pop(0))
                stream.text.on_word(WordTime(0, 0))
            elif segments.current.has_ended:
                stream.on_segment_finished()
                finished = len(said)
        while stream.events:
            events += [event for _, event in stream.take(1, 1).events]
            if events[-1] == Flushed():
                assert sum(bool(getattr(event, "spoken", "")) for event in events) <= finished
    assert [getattr(event, "text", None) for event in events] == written
    assert said == [word for word in written if word not in (None, "🙂")]
