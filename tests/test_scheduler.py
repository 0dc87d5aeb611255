"""Which slots run, against a simulated clock."""

import queue

import numpy as np
import pytest

from voxtick.engine.messages import Close, Open
from voxtick.engine.scheduler import Scheduler
from voxtick.engine.slots import Flag, Phase, Sampling, Tick
from voxtick.engine.worker import Worker


class Phases:
    """A model whose slots stay in the phase that they are given."""

    def __init__(self, *phases):
        self.phase = phases.__getitem__
        self.open = self.free = lambda *arguments: None

    def tick(self, slots):
        voiced = [slot for slot in slots if self.phase(slot) is Phase.SPEAKING]
        return Tick(dict.fromkeys(slots, Flag.AR_STEP), voiced)


def running(scheduler):
    return sorted(slot for slot, flags in scheduler.tick().flags.items() if Flag.AR_STEP in flags)


def test_without_slack_a_starting_slot_gets_its_share_and_joins_full_ticks():
    seconds = iter(range(1000))
    scheduler = Scheduler(Phases(Phase.SPEAKING, Phase.STARTING), 2, lambda: next(seconds))
    for slot in (0, 1):
        scheduler.open(slot, None, Sampling())
    assert [running(scheduler) for _ in range(6)] == [[1], [1], [0, 1]] * 2


def test_a_starting_slot_has_every_tick_until_a_listener_runs_low():
    now = 0.0
    scheduler = Scheduler(Phases(Phase.SPEAKING, Phase.STARTING), 0, lambda: now)
    scheduler.open(0, None, Sampling())
    for _ in range(10):  # 0.8 s of audio
        scheduler.tick()
    scheduler.open(1, None, Sampling())
    now = 0.5
    assert [running(scheduler) for _ in range(16)] == [[1]] * 16
    now = 0.6
    assert running(scheduler) == [0, 1]


def test_held_and_hungry_slots_do_not_run():
    scheduler = Scheduler(Phases(Phase.SPEAKING, Phase.SPEAKING, Phase.NEEDS_WORDS), 2)
    for slot in range(3):
        scheduler.open(slot, None, Sampling())
    scheduler.hold(1, True)
    assert scheduler.tick().flags == {0: Flag.AR_STEP, 2: Flag.MISSING_WORDS}
    scheduler.hold(1, False)
    assert running(scheduler) == [0, 1]


def test_a_stream_that_is_closed_during_a_tick_runs_no_other():
    inbox = queue.SimpleQueue()

    class Interrupted(Phases):
        slots = 1

        def tick(self, slots):
            inbox.put([Close("first"), Open("second", None, Sampling())])
            return Tick({0: Flag.HAS_PCM}, [0], np.zeros((1, 1920)))

    reports = []

    def send(report):
        reports.append(report.voiced)
        if len(reports) == 2:
            raise SystemExit

    inbox.put([Open("first", None, Sampling())])
    with pytest.raises(SystemExit):
        Worker(Interrupted(Phase.SPEAKING), 0, np.zeros((4, 1, 1920)), send).run(inbox)
    assert reports == [["first"], ["second"]]
