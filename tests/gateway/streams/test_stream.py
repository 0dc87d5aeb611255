"""The stream core, without an engine."""

import asyncio

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxtick.engine.messages import End, Hold, Push
from voxtick.engine.sentences import ends_sentence
from voxtick.engine.slots import Flag, Sampling, Word, WordTime
from voxtick.gateway.admission import Admission
from voxtick.gateway.channel import Channel
from voxtick.gateway.events import Flushed, Spoken, Starved
from voxtick.gateway.meter import Meter
from voxtick.gateway.metrics import ModelMetrics
from voxtick.gateway.moshi_wire import pack_audio
from voxtick.gateway.settings import Settings
from voxtick.gateway.stream import Stream
from voxtick.voices.errors import RequestError

FRAME = np.zeros(1920, np.float32)


def new_stream(**settings):
    stream = Stream(0, Sampling(), Settings(**settings).text_options(), Settings(**settings))
    stream.voices = ("any",)
    return stream


def take_events(stream):
    return [stream.take_event() for _ in iter(stream.peek_event, None)]


def speaking(text, **settings):
    stream = new_stream(**settings)
    stream.add_text(f"{text} ")
    stream.begin_segment()
    return stream


@pytest.mark.parametrize("word", ["done.", "really?", 'said."', "wait…", "I.", "42."])
def test_sentence_ends(word):
    assert ends_sentence(word)


@pytest.mark.parametrize("word", ["and", "Dr.", "(Mrs.", "J.", "U.S.", "e.g.", "3.5", "so,"])
def test_not_sentence_ends(word):
    assert not ends_sentence(word)


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=16, max_size=40))
def test_audio_is_packed_as_msgpack_would(values):
    packed = msgpack.packb({"type": "Audio", "pcm": values}, use_single_float=True)
    assert pack_audio(np.array(values, np.float32)) == packed


def test_a_rewound_segment_is_fed_again_with_its_seed_and_repeats_no_word():
    stream = new_stream()
    stream.add_text("One two three ")
    stream.end()
    first, commands = stream.begin_segment(), stream.take_commands()
    for heard in (2, 1):
        for index in range(heard):
            stream.on_word(WordTime(index, index + 1))
        assert stream.rewind() and stream.wants_slot and not stream.generated
        assert (stream.begin_segment(), stream.take_commands()) == (first, commands)
    assert first.sampling.seed is not None
    assert not stream.rewind(), "it may be what stops the engine"
    for index in range(3):
        stream.on_word(WordTime(index, index + 1))
    assert [(word.text, word.start_s) for word in take_events(stream)] == [
        ("One", 0),
        ("two", 1),
        ("three", 2),
    ]


def test_a_segment_that_has_been_heard_is_not_rewound():
    stream = speaking("One")
    stream.take_commands()
    stream.on_frame(FRAME, 0)
    assert not stream.rewind()


def test_every_piece_comes_back_once_and_one_with_nothing_to_say_takes_no_time():
    stream = speaking("( 9:45 ) ok")
    stream.end()
    assert stream.take_commands() == [Push(0, [Word("9"), Word("45"), Word("ok")]), End(0)]
    for time in [(0.2, 0.4), (0.4, 0.9), (1.0, 1.5)]:
        stream.on_word(WordTime(*time))
    events = [stream.take_event() for _ in range(4)]
    assert events == [
        Spoken("(", "", 0, 0),
        Spoken("9:45", "9 45", 0.2, 0.9),
        Spoken(")", "", 0.9, 0.9),
        Spoken("ok", "ok", 1, 1.5),
    ]


def test_the_flush_delay_depends_on_the_last_word_and_ignores_stale_hunger():
    stream = speaking("Let me")
    stream.take_commands()
    stream.on_starved(2)
    assert stream.stall_delay == 2
    stream.add_text("check. ")
    stream.take_commands()
    assert stream.stall_delay is None
    stream.on_starved(2)
    assert stream.stall_delay is None
    stream.on_starved(3)
    assert stream.stall_delay == 0.5


@pytest.mark.parametrize(
    ("text", "delay"), [("Hi.", 0.5), ("Hi.🙂", 0.5), ("Hi", 2), ("$4.", 2), ("<brea", 2), (" ", None)]
)
def test_text_that_is_held_back_is_flushed_too_though_it_has_no_slot(text, delay):
    stream = new_stream()
    stream.add_text(text)
    assert (stream.wants_slot, stream.stall_delay) == (False, delay)


def test_each_flush_is_confirmed_once_and_in_its_place():
    stream = speaking("One")
    for text in ("", "🙂", "two"):
        stream.flush(confirm=True)
        stream.add_text(text)
    assert stream.take_commands() == [Push(0, [Word("One")]), End(0)]
    stream.on_word(WordTime(0, 1))
    assert take_events(stream) == [Spoken("One", "One", 0, 1)]
    stream.on_segment_finished()
    assert take_events(stream) == [Flushed(), Flushed(), Spoken("🙂", "", 1, 1), Flushed()]
    assert not stream.wants_slot


def test_waiting_for_words_is_told_once_until_there_is_more_audio():
    stream = speaking("One")
    for entries in (1, 2, 3):
        stream.take_commands()
        stream.on_starved(entries)
        stream.add_text("more ")
    assert take_events(stream) == [Starved()]
    stream.take_commands()
    stream.on_frame(FRAME, Flag.HAS_PCM)
    stream.on_starved(4)
    assert take_events(stream)[1:] == [Starved()]


def test_the_text_limit_is_on_what_is_queued_and_not_on_the_whole():
    stream = new_stream(max_queued_text=100)
    for _ in range(1000):
        stream.add_text('<break time="1s"/>word')
        stream.flush(confirm=True)
        stream.begin_segment()
        stream.take_commands()
        stream.on_word(WordTime(0, 1))
        stream.on_segment_finished()
        assert len(take_events(stream)) == 2
    with pytest.raises(RequestError, match="more than 100"):
        for _ in range(7):
            stream.flush(confirm=True)


def test_the_engine_holds_no_more_of_a_long_text_than_of_a_short_one():
    def most_held(words):
        stream, held, most = speaking("word " * words), 0, 0
        for _ in range(words):
            held += sum(len(push.entries) for push in stream.take_commands())
            most, held = max(most, held), held - 1
            stream.on_word(WordTime(0, 1))
        return most

    assert most_held(500) == most_held(5000) < 128


def test_a_slow_listener_holds_its_slot_until_half_the_backlog_is_gone():
    stream = speaking("Hi", max_buffered=0.8)
    stream.take_commands()
    for _ in range(10):
        assert stream.take_commands() == []
        stream.on_frame(FRAME, Flag.HAS_PCM)
    assert stream.take_commands() == [Hold(0, True)]
    for _ in range(6):
        assert stream.take_commands() == []
        stream.take_event()
    assert stream.take_commands() == [Hold(0, False)]


def test_once_the_stream_is_wholly_generated_pacing_stops():
    async def listen():
        stream = speaking("Hi")
        stream.end()
        stream.take_commands()
        for _ in range(10_000):  # 800 s, far more than the test is allowed
            stream.on_frame(FRAME, Flag.HAS_PCM)
        meter = Meter(ModelMetrics("test"), True, False, {})
        channel, frames = Channel(stream, Admission(), meter, lambda channel: None), 0
        async for batch in channel.batches(max_lead=0.32):
            frames += len(batch)
            if frames - len(batch) < 6 <= frames:
                asyncio.get_running_loop().call_soon(lambda: (stream.on_segment_finished(), channel.wake()))
        return frames

    assert asyncio.run(listen()) == 10_000
