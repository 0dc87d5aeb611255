"""What a stream keeps waiting is small, and counts against its socket's budget and the server's."""

import gc
import random
import tracemalloc
from collections import deque

import pytest
from support.streams import SILENCE, new_stream

from voxtick.common.errors import RequestError
from voxtick.common.turns import finish
from voxtick.engine.interface.messages import Hold
from voxtick.engine.interface.slots import Flag, WordTime
from voxtick.gateway.session.transcript import LEAST_CHARACTERS, Transcript
from voxtick.gateway.settings import Settings
from voxtick.gateway.streams.caller import WAITING_CHARACTER_BYTES, Caller, Shared
from voxtick.gateway.streams.events import EVENTS_AT_ONCE, Spoken
from voxtick.gateway.streams.packed_queue import PackedQueue

LIMITS = {"socket_budget_mb": 1, "server_budget_mb": 2, "max_queued_text": 30_000, "max_buffered": 10}
WORD = "w" * 199 + " "


@pytest.fixture
def shared():
    return Shared(Settings(**LIMITS))


def filled(caller, characters=30_000):
    finish((stream := new_stream(caller, **LIMITS)).text.add_text(WORD * (characters // len(WORD))))
    return stream


def test_a_packed_queue_is_a_queue():
    rng, ours, plain = random.Random(0), PackedQueue(), deque()
    for item in range(20_000):
        if plain and rng.random() < (0.3 if item // 1000 % 2 == 0 else 0.75):
            assert ours.first == plain[0] and ours.pop_first() == plain.popleft()
        elif rng.random() < 0.01:
            ours.put_back([item, -item])
            plain.extendleft([-item, item])
        else:
            ours.append(item)
            plain.append(item)
        assert bool(ours) == bool(plain)
        assert item % 500 or list(ours) == list(plain)


@pytest.mark.parametrize("letters", ["a", "abcdefghij", "🙂", "的一是不了人我在有他"])
def test_waiting_text_takes_less_than_it_counts_for(letters):
    rng, stream = random.Random(0), new_stream()
    text = " ".join("".join(rng.choices(letters, k=rng.randint(1, 2))) for _ in range(3000))
    tracemalloc.start()
    finish(stream.text.add_text(text))
    gc.collect(0)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < WAITING_CHARACTER_BYTES * len(text) <= stream.caller.input.used + 100


def test_a_socket_past_its_budget_is_refused_until_a_stream_has_gone(shared):
    first, _ = filled(caller := Caller(shared)), filled(caller)
    with pytest.raises(RequestError, match="this socket's waiting text") as error:
        filled(caller)
    assert error.value.code == "limit"
    filled(Caller(shared))
    first.fail(error.value)
    filled(caller)


def test_a_full_server_refuses_long_texts_and_still_takes_replies(shared):
    streams = [filled(Caller(shared)) for _ in range(4)]
    with pytest.raises(RequestError, match="no memory") as error:
        filled(Caller(shared))
    assert error.value.code == "overloaded"
    filled(Caller(shared), 4000)
    streams[0].fail(error.value)
    filled(Caller(shared), 20_000)


def test_past_the_budget_for_audio_a_sockets_slots_pause_at_a_second(shared):
    caller, backlogs = Caller(shared), []
    for _ in range(3):
        (stream := filled(caller, 200)).begin_segment()
        while Hold(0, True) not in stream.take_commands():
            stream.on_frame(SILENCE, 0, Flag.HAS_PCM)
        backlogs.append(len(stream.events.pcm))
    assert backlogs == [125, 13, 13]
    stream.take(7, 1)
    assert stream.take_commands() == [Hold(0, False)]


def test_past_the_budget_a_transcript_stops_growing_and_keeps_the_latest_words(shared):
    budget = Caller(shared).transcripts
    long, late = Transcript(10**6, budget), Transcript(10**6, budget)
    for transcript in (long, late):
        for index in range(3000):
            transcript.add(Spoken(f"{index:0199}", "", index, index + 1))
    assert 2**20 // 4 < len(long.until(1e9)) < 2**20 // 4 + 400
    heard = late.until(2999)
    assert LEAST_CHARACTERS - 200 < len(heard) + 200 <= LEAST_CHARACTERS
    assert heard.endswith("2998")
    long.close(), late.close()
    assert shared.transcripts.used == 0


def test_thousands_of_silent_pieces_behind_a_word_come_out_a_few_at_a_time():
    finish((stream := new_stream()).text.add_text("Hi " + "🙂 " * 1000 + "there "))
    stream.begin_segment()
    stream.take_commands()
    stream.text.on_word(WordTime(0, 1))
    taken = stream.take(1, 10**6).events
    assert len(taken) == EVENTS_AT_ONCE
    stream.text.on_word(WordTime(1, 2))
    while stream.events:
        taken += stream.take(1, 32).events
    assert [(event.text, event.stop_s) for _, event in taken] == [
        ("Hi", 1),
        *[("🙂", 1)] * 1000,
        ("there", 2),
    ]
    assert stream.caller.input.used == 0
