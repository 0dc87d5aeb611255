"""The stream core and the text that it takes, without an engine."""

import asyncio

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxtick.engine.messages import End, Hold, Push
from voxtick.engine.sentences import ends_sentence
from voxtick.engine.slots import Pause, Sampling, Word, WordTime
from voxtick.gateway.channel import Channel
from voxtick.gateway.moshi_wire import pack_audio
from voxtick.gateway.settings import Settings
from voxtick.gateway.stream import Spoken, Stream
from voxtick.gateway.text import Piece, split_text

FRAME = np.zeros(1920, np.float32)


def speaking(text, **settings):
    stream = Stream(0, None, Sampling(), Settings(**settings))
    stream.add(split_text(text))
    stream.begin_segment()
    return stream


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("x" * 250, [Piece("x" * 250, ("x" * 200, "x" * 50))]),
        ("10–15", [Piece("10–15", ("10-15",))]),
        ("9:45\r\n(ok)", [Piece("9:45", ("9", "45")), Piece("(ok)", ("ok",))]),
        ("\ufeffcafe\u0301\0", [Piece("\ufeffcafe\u0301\0", ("café",))]),
        ("a<break time='400ms'>b", [Piece("a", ("a",)), Pause(5), Piece("b", ("b",))]),
        ('<break time="99s" /><break time="0s"/>', [Pause(125)]),
    ],
)
def test_text_is_split_into_the_clients_pieces(text, parts):
    assert list(split_text(text)) == parts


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


def test_every_piece_comes_back_once_and_one_with_nothing_to_say_takes_no_time():
    stream = speaking("( 9:45 ) ok")
    stream.end()
    assert stream.take_commands() == [Push(0, [Word("9"), Word("45"), Word("ok")]), End(0)]
    for time in [(0.2, 0.4), (0.4, 0.9), (1.0, 1.5)]:
        stream.on_word(WordTime(*time))
    events = [stream.take_event() for _ in range(4)]
    assert events == [
        Spoken("(", 0, 0),
        Spoken("9:45", 0.2, 0.9),
        Spoken(")", 0.9, 0.9),
        Spoken("ok", 1, 1.5),
    ]


def test_the_flush_delay_depends_on_the_last_word_and_ignores_stale_hunger():
    stream = speaking("Let me")
    stream.take_commands()
    stream.on_starved(2)
    assert stream.flush_delay == 2
    stream.add(split_text("check."))
    stream.take_commands()
    assert stream.flush_delay is None
    stream.on_starved(2)
    assert stream.flush_delay is None
    stream.on_starved(3)
    assert stream.flush_delay == 0.5


def test_a_slow_listener_holds_its_slot_until_half_the_backlog_is_gone():
    stream = speaking("Hi", max_buffered=0.8)
    stream.take_commands()
    for _ in range(10):
        assert stream.take_commands() == []
        stream.on_frame(FRAME)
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
            stream.on_frame(FRAME)
        channel, frames = Channel(stream, lambda channel: None), 0
        async for _ in channel.events(max_lead=0.32):
            frames += 1
            if frames == 6:
                asyncio.get_running_loop().call_soon(lambda: (stream.on_segment_finished(), channel.wake()))
        return frames

    assert asyncio.run(listen()) == 10_000
