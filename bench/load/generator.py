"""Runs one level of load, in processes that share out its arrivals and watch their own lateness."""

import asyncio
import gc
import multiprocessing
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from ...common import event_loop
from ...common.errors import VoxtickError
from .call import Call, Outcome, sleep_until
from .dialects import Target
from .script import LoadPlan
from .sockets import Sockets

LAG_PERIOD = 0.01
PROGRESS_PERIOD = 0.25


@dataclass(frozen=True)
class Record:
    """What one process saw."""

    origin: float  # the time from which the plan counts
    outcomes: list[Outcome]  # of the streams that had ended when the last measured one did
    lags: list[float]  # how late its timers ran, from the first measured stream on
    cpu_share: float  # of a core


def generate(
    target: Target, plan: LoadPlan, buffer: float, processes: int, on_progress: Callable[[float], None]
) -> list[Record]:
    """Even one generator has its own process, so that drawing a progress bar cannot delay it."""
    context = multiprocessing.get_context("spawn")
    pipes: list[Any] = []
    children = []
    try:
        for index in range(processes):
            ours, theirs = context.Pipe()
            child = context.Process(target=_main, args=(theirs, target, plan, buffer, index, processes))
            child.start()
            theirs.close()
            pipes.append(ours)
            children.append(child)
        for pipe in pipes:
            pipe.recv()
        origin = time.monotonic() + 0.05
        for pipe in pipes:
            pipe.send(origin)
        while len(done := wait(pipes, 0)) < processes:
            on_progress(time.monotonic() - origin)
            wait([pipe for pipe in pipes if pipe not in done], PROGRESS_PERIOD)
        return [pipe.recv() for pipe in pipes]
    except (EOFError, ConnectionError):
        raise VoxtickError("a generator process died, so the run has no result") from None
    finally:
        for child in children:
            child.kill()
            child.join()


def _main(
    pipe: Connection, target: Target, plan: LoadPlan, buffer: float, index: int, processes: int
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends it.
    event_loop.raise_file_limit()
    arrivals = list(enumerate(plan.arrivals()))[index::processes]
    gc.freeze()  # A full collection would show as lag.
    pipe.send(None)
    pipe.send(event_loop.run(_run(target, plan, buffer, arrivals, pipe.recv())))


async def _run(
    target: Target, plan: LoadPlan, buffer: float, arrivals: list[tuple[int, float]], origin: float
) -> Record:
    outcomes: list[Outcome] = []
    lags: list[float] = []
    running: dict[asyncio.Task[None], Call] = {}

    async def arrive(group: asyncio.TaskGroup) -> None:
        """Open loop: a slow server gets no fewer streams."""
        for index, arrival in arrivals:
            script = plan.workload.script(index, plan.seconds_per_word)
            await sleep_until(origin + arrival)
            call = Call(target, script, origin + arrival, buffer)
            outcomes.append(call.outcome)
            running[task := group.create_task(call.run(sockets))] = call
            task.add_done_callback(running.pop)
            if len(outcomes) == measured:
                all_arrived.set()

    async def watch_lag() -> None:
        while True:
            await sleep_until(due := time.monotonic() + LAG_PERIOD)
            lags.append(max(0, time.monotonic() - due))

    measured, all_arrived = sum(arrival < plan.stop for _, arrival in arrivals), asyncio.Event()
    async with Sockets(target.timeout) as sockets, asyncio.TaskGroup() as group:
        arriving = group.create_task(arrive(group))
        await sleep_until(origin + plan.start)
        watching, cpu = group.create_task(watch_lag()), time.process_time()
        await sleep_until(origin + plan.stop)
        cpu_share = (time.process_time() - cpu) / plan.seconds
        if measured:
            await all_arrived.wait()
        # Arrivals go on meanwhile, so that the last measured streams have no easier time.
        for call in [call for call in running.values() if call.outcome.arrival < origin + plan.stop]:
            await call.settled.wait()
        ended = [outcome for outcome in outcomes if outcome.finished_at <= time.monotonic()]
        for task in (arriving, watching, *running):
            task.cancel()
    return Record(origin, ended, lags, cpu_share)
