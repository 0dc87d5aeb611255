"""Decides which phrases have the cores, and gives up those that hang."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable

from ....common.errors import RequestError
from .job import Job

logger = logging.getLogger(__name__)

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
HEAVY_SHARE = 0.75  # of the turns, which is all that heavy phrases get between them
HEAVY_DEBT_SECONDS = 0.25
# A step that lasts this long no longer holds a turn, is given up, and counts as stuck for good.
STALLED_SECONDS, HUNG_SECONDS, STUCK_SECONDS = 3.0, 30.0, 35.0


class Cores:
    """There is a turn for each core, and a spare one with which a new stream starts at once.

    A phrase is heavy if it is outsized, or if its stream costs more time than its audio lasts.
    """

    def __init__(self, cores: int) -> None:
        self._cores, self._turns = cores, max(cores, 2)
        self._heavy_turns = int(HEAVY_SHARE * self._turns)
        self._running: list[Job] = []
        self._given_up = deque[Job]()  # Any thread may add to it.
        self._clock = 0.0, time.monotonic(), 1.0  # its reading, the time of that, and its rate since

    @property
    def are_idle(self) -> bool:
        """A phrase that has been stopped counts until its thread has ended."""
        return all(job.is_done or not job.is_running for job in self._running)

    def clock(self) -> float:
        """It runs slow while more phrases run than there are cores, so that it tells what each one costs."""
        reading, at, rate = self._clock
        return reading + (time.monotonic() - at) * rate

    def grant(self, jobs: list[Job]) -> None:
        """`jobs` come most urgent first. Call it every few milliseconds for as long as any is unfinished."""
        waiting = [job for job in jobs if not (job.is_running or job.is_done)]
        self._running = [job for job in self._running if job.is_running and not job.is_done]
        self._watch()
        running = [job for job in self._running if job.step_seconds < STALLED_SECONDS]
        heavy_room = self._heavy_turns - sum(map(_is_heavy, running))
        # A stream that makes no audio is always the most urgent, so among the heavy its debt counts first.
        heavy = sorted(filter(_is_heavy, waiting), key=lambda job: int(max(job.debt, 0)))
        barred, anyone_waits = set(heavy[max(heavy_room, 0) :]), False
        for job in waiting:
            if job in barred or len(running) >= self._turns + (job.is_first and not _is_heavy(job)):
                anyone_waits = True
            else:
                job.resume()
                running.append(job)
                self._running = [*(each for each in self._running if each is not job), job]
        for job in self._running:
            job.must_wait = anyone_waits or heavy_room < 0 or len(running) > self._turns
        self._clock = self.clock(), time.monotonic(), self._cores / max(len(running), self._cores)

    def run_apart(self, work: Callable[[], float]) -> float:
        """For a phrase that belongs to no stream. It needs no turn, but may not hang either."""
        results: list[float] = []
        job = Job(lambda _: results.append(work()), self.clock)
        while not job.is_done:
            if job.step_seconds >= HUNG_SECONDS:
                self._give_up(job)
            elif not (job.is_running or job.is_done):
                job.resume()
            job.join(0.01)
        if job.error:
            raise job.error
        return results[0]

    def _watch(self) -> None:
        for job in self._running:
            if job.step_seconds >= HUNG_SECONDS:
                self._give_up(job)
        stuck = 0
        for _ in range(len(self._given_up)):
            if (job := self._given_up.popleft()).is_running:
                self._given_up.append(job)
                stuck += job.step_seconds >= STUCK_SECONDS
        if stuck >= self._turns:  # They may be using every core, and only a new worker is rid of them.
            raise RuntimeError(f"{stuck} phrases hang in threads that cannot be stopped")

    def _give_up(self, job: Job) -> None:
        logger.error("a phrase hung for %g s, and was given up", HUNG_SECONDS)
        job.give_up(RequestError(f"a phrase hung for {HUNG_SECONDS:g} s", "engine_failed"))
        self._given_up.append(job)


def _is_heavy(job: Job) -> bool:
    return job.is_outsized or job.debt > HEAVY_DEBT_SECONDS
