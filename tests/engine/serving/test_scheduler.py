"""Which slots run, against a simulated clock."""

import queue

import numpy as np
import pytest
from support.simulation import START_STEPS, Device, Listener, poisson, serve

from voxtick.engine.interface.messages import Alive, FreeSlot, OpenSlot
from voxtick.engine.interface.slots import FRAME_SECONDS, Flag, ModelInfo, Phase, Sampling, SlotModel, Tick
from voxtick.engine.serving.scheduler import Scheduler
from voxtick.engine.serving.worker import Worker
from voxtick.voices.formats import NoVoices

SPEAKING, STARTING = Phase.SPEAKING, Phase.STARTING


class Phases(SlotModel):
    """A model whose slots stay in the phase that they are given."""

    info = ModelInfo("cpu", NoVoices(), 0)

    def __init__(self, *phases, max_rows=None):
        self.slots, self.max_rows = len(phases), max_rows or len(phases)
        self.phases = list(phases)
        self.phase = self.phases.__getitem__
        self.open = self.free = lambda *arguments: None

    def tick(self, slots):
        voiced = [slot for slot in slots if self.phase(slot) is SPEAKING]
        return lambda: Tick(dict.fromkeys(slots, Flag.AR_STEP), voiced)


def running(scheduler):
    return [slot for slot, flags in scheduler.tick().flags.items() if Flag.AR_STEP in flags]


def with_leads(model, frames, clock):
    """A scheduler whose slots have each been given so many frames."""
    scheduler = Scheduler(model, clock=clock)
    for slot, count in enumerate(frames):
        scheduler.open(slot, None, Sampling())
        for _ in range(count):
            scheduler.tick()
        scheduler.hold(slot, True)
    for slot in range(len(frames)):
        scheduler.hold(slot, False)
    return scheduler


@pytest.mark.parametrize("rows", [1, 2, 3, 4])
def test_those_about_to_run_dry_go_first_then_starters_then_the_least_lead(rows):
    now = 0.0
    model = Phases(SPEAKING, SPEAKING, STARTING, SPEAKING, max_rows=rows)
    scheduler = with_leads(model, [9, 5, 0, 1], lambda: now)
    now = 0.07
    assert running(scheduler) == [3, 2, 1, 0][:rows]


def test_a_starting_slot_has_every_tick_until_a_listener_runs_low():
    now = 0.0
    scheduler = with_leads(Phases(SPEAKING, STARTING), [10, 0], lambda: now)
    now = 0.7
    assert [running(scheduler) for _ in range(16)] == [[1]] * 16
    now = 0.79
    assert running(scheduler) == [0, 1]


def test_work_outside_the_tick_is_offered_in_the_same_order():
    model = Phases(*[SPEAKING] * 4)
    scheduler = with_leads(model, [40, 0, 0, 2], lambda: 0)
    scheduler.open(1, None, Sampling(), background=True)
    model.phases[:], model.compute = [Phase.COMPUTING] * 4, (offers := []).append
    scheduler.tick()
    assert offers == [[3, 2, 0, 1]]


def test_held_and_hungry_slots_do_not_run():
    scheduler = with_leads(Phases(SPEAKING, SPEAKING, Phase.NEEDS_WORDS), [0, 0, 0], lambda: 0)
    scheduler.hold(1, True)
    assert scheduler.tick().flags == {0: Flag.AR_STEP, 2: Flag.MISSING_WORDS}
    scheduler.hold(1, False)
    assert sorted(running(scheduler)) == [0, 1]


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize(("rate", "seconds"), [(2, 20), (50, 8), (300, 6), (1500, 4)])
def test_no_admitted_stream_has_a_gap_at_any_load(rate, seconds, overlap):
    device, listeners = Device(2000, 512), poisson(rate, seconds)
    admitted, peak = serve(device, listeners, overlap)
    assert sum(listener.gaps for listener in admitted) == 0
    if rate == 1500:
        assert (peak, device.widest) == (2000, 512)
    else:
        assert len(admitted) == len(listeners)


def test_admission_is_what_prevents_gaps_under_overload():
    def gaps(admission):
        admitted, peak = serve(Device(600, 600, per_row=0.0003), poisson(400, 2), admission=admission)
        assert peak > 150
        return sum(listener.gaps for listener in admitted)

    assert gaps(admission=True) == 0 < gaps(admission=False)


def test_capacity_follows_the_machine_down_and_up_again():
    device, capacities = Device(2000, 64), []
    scheduler = Scheduler(device, True, lambda: device.now)
    scheduler.open(0, Listener(0, 10**6), Sampling())
    for device.slowdown in (1, 2, 1):
        for _ in range(60):
            scheduler.tick()
        capacities.append(scheduler.capacity)
    assert capacities == pytest.approx([770, 385, 770], rel=0.05)


def test_a_model_that_is_slower_than_real_time_turns_no_stream_away():
    assert Scheduler(Device(8, 8, fixed=0.3)).capacity == 8


def test_starts_are_quick_beside_256_playing_streams():
    """The first frame takes 19 steps, and 19 ticks of all streams would take 170 ms."""
    playing = [Listener(index / 256, 1500) for index in range(256)]
    late = [Listener(listener.arrives + 2, 30) for listener in poisson(20, 5)]
    serve(Device(512, 512), playing + late)
    assert np.percentile([listener.first_audio for listener in late], 95) < 0.07
    assert sum(listener.gaps for listener in playing + late) == 0


def test_a_start_in_passes_is_read_before_anything_else_is_launched_and_voiced_ticks_still_overlap():
    device = Device(4, 4, steps_per_pass=9)
    scheduler = Scheduler(device, True, lambda: device.now)
    scheduler.open(0, Listener(0, 1000), Sampling())
    scheduler.tick()
    scheduler.open(1, Listener(0, 1000), Sampling())
    assert scheduler.tick().earlier_flags.keys() == {0}
    assert (device.unread_ticks, scheduler.busy) == (0, True)
    while not scheduler.tick().voiced:
        pass
    scheduler.open(2, Listener(0, 1000), Sampling())
    for _ in range(10):
        tick = scheduler.tick()
        assert device.unread_ticks == (0 if tick.earlier_flags and not tick.voiced else 1)
    assert device.listeners[2].steps > START_STEPS


@pytest.mark.parametrize("overlap", [False, True])
def test_starts_in_passes_come_sooner_and_leave_no_gap(overlap):
    def first_audio(steps_per_pass):
        admitted, _ = serve(Device(512, 512, steps_per_pass=steps_per_pass), poisson(60, 4), overlap)
        assert sum(listener.gaps for listener in admitted) == 0
        return np.median([listener.first_audio for listener in admitted])

    assert first_audio(9) < 0.8 * first_audio(1)


def test_background_jobs_use_only_spare_time():
    def gaps(background):
        live, jobs = poisson(8, 6), [Listener(0.5, 40, background) for _ in range(300)]
        serve(Device(400, 256, per_row=0.001), live + jobs, admission=False)
        assert all(job.finished for job in jobs)
        return sum(listener.gaps for listener in live)

    assert gaps(background=True) == 0 < gaps(background=False)


def test_background_jobs_have_the_whole_device_when_nobody_is_listening():
    device, jobs = Device(64, 64, per_row=0.01), [Listener(0, 40, background=True) for _ in range(64)]
    serve(device, jobs)
    assert device.widest == 64 and device.cost(64) > FRAME_SECONDS


def test_a_stream_that_is_closed_during_a_tick_runs_no_other():
    inbox = queue.SimpleQueue()

    class Interrupted(Phases):
        def tick(self, slots):
            inbox.put([FreeSlot("first"), OpenSlot("second", None, Sampling())])
            return lambda: Tick({0: Flag.HAS_PCM}, [0], np.zeros((1, 1920)))

    reports = []

    def send(report):
        if not isinstance(report, Alive):
            reports.append(report.voiced)
        if len(reports) == 2:
            raise SystemExit

    inbox.put([OpenSlot("first", None, Sampling())])
    with pytest.raises(SystemExit):
        Worker(Interrupted(SPEAKING), np.zeros((4, 1, 1920)), send, overlap=False).run(inbox)
    assert reports == [["first"], ["second"]]
