"""Slots are shared among callers. The engine is a stand-in whose streams are made to speak by hand."""

from unittest import mock

import pytest
from support.streams import SILENCE, gateway, in_a_loop

from voxtick.common.errors import RequestError
from voxtick.engine.interface.slots import Flag, WordTime
from voxtick.gateway.models import sharing

LONG = "One two three four five. " * 100


def speak(sessions, seconds, pace=10.0):
    """So much audio has just been made for each, at so many times real time, and its client has read it."""
    for session in sessions:
        now = sharing.monotonic()
        for frames_left in reversed(range(round(seconds / 0.08))):
            session.stream.on_frame(now - frames_left * 0.08 / pace, SILENCE, 0, int(Flag.HAS_PCM))
        session.stream.stream.take(10**6, 10**6)


async def review(server, sessions, after=0):
    """The numbers of the streams that were told to give way. They then finish their segments."""
    later = sharing.monotonic() + after
    with mock.patch.object(sharing, "monotonic", lambda: later):
        server.model.allocator.sharing.review()
    leaving = [each.stream for each in sessions if each.stream.worker and each.stream.gives_way]
    for stream in leaving:
        segment = stream.stream.segments.current
        assert segment.has_ended and segment.last_sent.text == "five."
        words = [(stream.id, WordTime(0, 0))] * len(segment.untimed)
        await server.report(words=words, finished=[stream.id])
    return [stream.id for stream in leaving]


async def of_one_caller(server, count, text=LONG, **fields):
    caller = server.caller()
    return [await server.native(text, caller, **fields) for _ in range(count)]


@in_a_loop
async def test_a_callers_first_stream_goes_before_anothers_many_and_finds_room_in_their_full_queue():
    async with gateway(slots=2, max_queue=2) as server:
        many = await of_one_caller(server, 5, "Hello ")
        assert many[4].stream.stream.error.code == "overloaded"
        other = await server.native()
        many[0].close()
        assert (server.running, other.stream.stream.error) == ([1, 5], None)
        other.close()
        assert server.running == [1, 2]


@in_a_loop
async def test_a_stream_that_is_far_ahead_gives_way_and_comes_back_before_it_runs_dry():
    async with gateway(slots=1) as server:
        speak([first := await server.native(LONG)], 7)
        second = await server.native()
        assert await review(server, [first]) == []
        speak([first], 13)
        assert (await review(server, [first]), server.running) == ([0], [1])
        third = await server.native()
        await review(server, [first], after=30)
        assert first.stream.queue_timer is None, "it cannot be refused in mid-turn"
        second.close()
        assert server.running == [0]
        third.close()


@in_a_loop
async def test_a_lead_is_not_given_away_if_the_engine_could_not_carry_one_more_stream():
    for pace, leavers in [(1.5, []), (2, [0])]:
        async with gateway(slots=2) as server:
            sessions = [await server.native(LONG) for _ in range(2)]
            speak(sessions[:1], 120, pace)
            speak(sessions[1:], 100, pace)
            for _ in range(2):
                await server.native()
            assert await review(server, sessions, after=3) == leavers


@pytest.mark.parametrize("background", [False, True])
def test_a_caller_with_two_slots_more_than_one_that_waits_gives_one_up_even_with_no_lead(background):
    @in_a_loop
    async def check():
        async with gateway(slots=3) as server:
            speak(many := await of_one_caller(server, 3, background=background), 1, pace=1)
            others = await of_one_caller(server, 2, background=background)
            assert await review(server, many) == []
            assert len(await review(server, many, after=3)) == 1
            assert others[0].stream.worker and not others[1].stream.worker
            assert await review(server, many, after=9) == []

    check()


@in_a_loop
async def test_a_caller_with_many_long_streams_leaves_a_slot_free_and_takes_none_from_a_caller_with_one():
    async with gateway(slots=8) as server:
        allocator = server.model.allocator
        speak([single := await server.native(LONG)], 60)
        many = await of_one_caller(server, 7)
        assert (allocator.used, len(allocator.queue)) == (7, 1)
        newcomer = await server.native()
        assert newcomer.stream.worker
        newcomer.close()
        assert (await review(server, [single], after=3), allocator.used) == ([], 8), "it waits only so long"
        speak(many, 20)
        assert (len(await review(server, [single, *many])), allocator.used) == (1, 7)
        many += [await server.native(LONG, many[0].stream.caller) for _ in range(12)]
        assert (len(await review(server, [single, *many])), allocator.used) == (6, 7)
        assert single.stream.worker


@in_a_loop
async def test_streams_with_a_seed_are_not_cut_while_nobody_waits():
    async with gateway(slots=8) as server:
        many = await of_one_caller(server, 8, seed=1)
        await review(server, many, after=3)
        speak(many, 20)
        assert (await review(server, many), server.model.allocator.used) == ([], 8)


@in_a_loop
async def test_new_sockets_and_moshi_clients_are_let_in_as_far_as_long_streams_can_make_room():
    async with gateway(slots=3, max_queue=2) as server:
        speak((await of_one_caller(server, 5))[:3], 1)
        assert not server.model.allocator.is_full
        server.moshi(), server.moshi()
        assert server.model.allocator.is_full
        with pytest.raises(RequestError, match="no free channels"):
            server.moshi()


@in_a_loop
async def test_a_socket_over_its_budget_for_audio_finishes_its_short_texts_and_starts_no_more():
    async with gateway(slots=1, socket_budget_mb=1, max_buffered=10, queue_timeout=3600) as server:
        first, second = await of_one_caller(server, 2, "Hello ")
        first.end()
        (budget := first.stream.caller.audio).add(2**21)
        for _ in range(20):
            first.stream.on_frame(0, SILENCE, 0, int(Flag.HAS_PCM))
        assert not first.stream.is_held
        await server.report(words=[(0, WordTime(0, 0))], finished=[0])
        assert (await review(server, [], after=60), server.running, second.stream.queue_timer) == (
            [],
            [],
            None,
        )
        budget.add(-(2**21))
        await review(server, [])
        assert server.running == [1]


@in_a_loop
async def test_a_stream_that_has_never_been_heard_can_be_made_to_give_way_while_it_waits_for_words():
    async with gateway(slots=2) as server:
        many = await of_one_caller(server, 2, "five. ")
        await server.native()
        assert await review(server, many, after=3) == []
        await server.report(starved={0: 1, 1: 1})
        assert len(await review(server, many, after=3)) == 1
        assert 2 in server.running


@in_a_loop
async def test_a_moshi_client_is_refused_if_only_background_streams_could_give_way_and_it_lacks_capacity():
    async with gateway(slots=4, capacity=1) as server:
        speak([await server.native(LONG), *await of_one_caller(server, 2, background=True)], 1)
        with pytest.raises(RequestError, match="no free channels"):
            server.moshi()


@in_a_loop
async def test_a_caller_with_a_queue_of_its_own_leaves_the_last_slot_while_others_come_and_go():
    async with gateway(slots=8) as server:
        allocator, other = server.model.allocator, await server.native()
        await of_one_caller(server, 10, "Hello ")
        other.close()
        assert (await review(server, [], after=3), allocator.used) == ([], 7)
        assert (await review(server, [], after=11), allocator.used) == ([], 8)
