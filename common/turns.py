"""Shares one event loop among clients by the time that their work takes.

A client that has used little is served at once, unless many such have just been. The others wait in one line,
which gets a turn each time the loop comes round, so a crowd of busy clients holds up the audio for no longer
than a few do.
"""

import asyncio
import heapq
import itertools
from collections.abc import Generator, Iterator
from time import monotonic
from typing import TypeVar

Result = TypeVar("Result")
# Work that can be put down at each `yield`. No step should take more than a few milliseconds.
Steps = Generator[None, None, Result]

SECONDS_PER_TURN = 0.002
FREE_SHARE = 0.1  # of the loop's time, that a client may use without joining the line
FREE_BURST_SECONDS = 0.02  # that all clients together may use at once without joining it
MOST_CALLED = 256
LONGEST_DEBT_SECONDS = 1.0  # After resting for this long, any client is served at once again.


def finish(steps: Steps[Result]) -> Result:
    """All at once, where nobody else is waiting."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


class Turns:
    """The line. Whoever has used the least goes first, and several share a turn if their work is quick."""

    def __init__(self) -> None:
        self.rests_until = 0.0  # A step that overran its turn is followed by as long a rest.
        self.burst_ends = 0.0  # when the work outside the line will have been followed by as long a rest
        self._line: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()
        self._is_moving = False
        self._to_call = 1  # for the next turn
        self._turn_ends: float | None = None  # once it has begun

    async def wait(self, rank: float) -> None:
        loop, arrival = asyncio.get_running_loop(), next(self._arrivals)
        while True:
            heapq.heappush(self._line, (rank, arrival, call := loop.create_future()))
            if not self._is_moving:
                self._is_moving = True
                loop.call_soon(self._call_next)
            await call
            self._turn_ends = self._turn_ends or monotonic() + SECONDS_PER_TURN
            if monotonic() < self._turn_ends:
                return
            self._to_call = 1

    def _call_next(self) -> None:
        loop = asyncio.get_running_loop()
        if not self._line:
            self._is_moving = False
        elif (rest := self.rests_until - monotonic()) > 0:
            loop.call_later(rest, self._call_next)
        else:
            for _ in range(min(self._to_call, len(self._line))):
                if not (call := heapq.heappop(self._line)[-1]).cancelled():
                    call.set_result(None)
            self._to_call, self._turn_ends = min(2 * self._to_call, MOST_CALLED), None
            loop.call_soon(self._call_next)  # It runs after their turn.


class TimeShare:
    """One client's account of the loop's time."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._repaid_at = 0.0  # when its work so far will amount to no more than the free share
        self._turn_ends = self._counted_until = 0.0

    def has_time(self, now: float) -> bool:
        if self._repaid_at - now < SECONDS_PER_TURN / FREE_SHARE:
            return self._turns.burst_ends - now < FREE_BURST_SECONDS or now < self._turn_ends
        return now < self._turn_ends

    async def wait_for_turn(self) -> None:
        await self._turns.wait(max(self._repaid_at, monotonic()))
        self._turn_ends = monotonic() + SECONDS_PER_TURN

    def spend(self, since: float) -> None:
        """For work that has just ended. Any part of it that was counted already is left out."""
        since, now = max(since, self._counted_until), monotonic()
        self._counted_until, spent = now, now - since
        self._repaid_at = min(max(self._repaid_at, since) + spent / FREE_SHARE, now + LONGEST_DEBT_SECONDS)
        turns = self._turns
        if spent > 2 * SECONDS_PER_TURN:
            turns.rests_until = now + spent
        if since >= self._turn_ends:
            turns.burst_ends = min(max(turns.burst_ends, since) + 2 * spent, now + 2 * FREE_BURST_SECONDS)

    def advance(self, steps: Iterator[None]) -> bool:
        """For a turn at most, and not at all if it has no time. Returns whether they are done."""
        if not self.has_time(began := monotonic()):
            return False
        ends = began + SECONDS_PER_TURN
        try:
            return all(monotonic() < ends for _ in steps)
        finally:
            self.spend(began)

    async def complete(self, steps: Steps[Result]) -> Result:
        results: list[Result] = []

        def keeping_result() -> Steps[None]:
            results.append((yield from steps))

        work = keeping_result()
        while not self.advance(work):
            await self.wait_for_turn()
        return results[0]
