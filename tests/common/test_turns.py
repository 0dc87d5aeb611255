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


def test_many_busy_clients_take_no_more_of_a_round_of_the_loop_than_one(clock):
    async def main():
        line, log, most = Turns(), [], 0
        shares = [TimeShare(line) for _ in range(20)]

        async def keep_busy(share, name):
            await share.wait_for_turn()
            await share.complete(work(clock, 12, log, name))

        tasks = [asyncio.create_task(keep_busy(share, name)) for name, share in enumerate(shares)]
        while not all(task.done() for task in tasks):
            before = len(log)
            await asyncio.sleep(0)
            most = max(most, len(log) - before)
        assert (most, len(log), len(set(log[:80]))) == (4, 240, 20)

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
