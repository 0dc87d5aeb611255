"""Sharing the event loop, against a clock that only the work moves."""

import asyncio
from types import SimpleNamespace

import pytest

from voxtick.common import turns
from voxtick.common.errors import RequestError
from voxtick.common.turns import SECONDS_PER_TURN, TimeShare, Turns
from voxtick.common.worklist import Worklist

STEP = 0.3 * SECONDS_PER_TURN


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(turns, "monotonic", lambda: clock.now)
    return clock


def work(clock, steps, log, name, seconds=STEP):
    for _ in range(steps):
        clock.now += seconds
        log.append(name)
        yield


def in_debt(line, clock):
    share, since = TimeShare(line), clock.now
    clock.now += 2 * SECONDS_PER_TURN - STEP
    share.spend(since)
    return share


def test_many_busy_clients_take_one_burst_and_then_a_turn_in_each_round_of_the_loop(clock):
    async def main():
        line, log, rounds = Turns(), [], []
        shares = [TimeShare(line) for _ in range(100)]

        tasks = [asyncio.create_task(each.complete(work(clock, 12, log, each))) for each in shares]
        while not all(task.done() for task in tasks):
            before = len(log)
            await asyncio.sleep(0)
            rounds.append(len(log) - before)
        assert rounds[0] * STEP < turns.FREE_BURST_SECONDS + 2 * SECONDS_PER_TURN
        assert (max(rounds[1:]), len(log), len(set(log[:600]))) == (4, 1200, 100)

    asyncio.run(main())


def test_clients_with_quick_work_share_their_turns(clock):
    async def main():
        line, rounds = Turns(), 0
        waiting = asyncio.gather(*(TimeShare(line).wait_for_turn() for _ in range(500)))
        while not waiting.done():
            rounds += 1
            await asyncio.sleep(0)
        assert rounds < 20

    asyncio.run(main())


def test_a_client_that_has_used_little_is_served_at_once_or_goes_to_the_front(clock):
    async def main():
        line, log = Turns(), []
        busy = [in_debt(line, clock) for _ in range(3)]
        assert not busy[0].advance(work(clock, 1, log, "busy"))
        assert TimeShare(line).advance(work(clock, 1, log, "quick"))

        async def wait(share, name):
            await share.wait_for_turn()
            log.append(name)

        await asyncio.gather(*(wait(share, "busy") for share in busy), wait(TimeShare(line), "large"))
        assert log == ["quick", "large", "busy", "busy", "busy"]
        clock.now += turns.LONGEST_DEBT_SECONDS
        assert busy[0].advance(work(clock, 1, log, "rested"))

    asyncio.run(main())


def test_a_step_that_overruns_is_followed_by_as_long_a_rest(clock):
    async def main():
        line = Turns()
        TimeShare(line).advance(work(clock, 1, [], "slow", seconds=0.01))
        waiting = asyncio.create_task(TimeShare(line).wait_for_turn())
        await asyncio.sleep(0.03)
        assert not waiting.done()
        clock.now += 0.011
        await waiting

    asyncio.run(main())


def test_work_is_done_in_order_and_an_error_drops_what_was_behind_it(clock):
    def failing():
        yield
        raise RequestError("no")

    async def main():
        worklist, log, errors = Worklist(TimeShare(Turns())), [], []
        for steps in (
            work(clock, 9, log, "a"),
            work(clock, 1, log, "b"),
            failing(),
            work(clock, 1, log, "c"),
        ):
            worklist.take(steps, errors.append)
        assert log == ["a"] * 4
        await worklist.task
        assert ("".join(log), str(errors[-1]), any(errors[:-1]), worklist.task) == (
            "a" * 9 + "b",
            "no",
            False,
            None,
        )

    asyncio.run(main())
