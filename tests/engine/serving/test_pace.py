"""The estimate of capacity, against a simulated clock: that it is true, and that it mends itself."""

import pytest
from support.simulation import Device, Listener, poisson, serve

from voxtick.engine.interface.capacity import SPEEDS
from voxtick.engine.interface.slots import FRAME_SECONDS, Pause, Sampling, Word
from voxtick.engine.serving.pace import Pace, Timing
from voxtick.engine.serving.retiming import LONGEST_INTERVAL
from voxtick.engine.serving.scheduler import Scheduler
from voxtick.engine.serving.survey import Survey

SLOTS, TRUE_CAPACITY = 256, 58  # 10 ms, and 1 ms for each row, within 85% of a frame


def warmed_up(slowdown=1, overlap=False, **costs):
    device = Device(SLOTS, SLOTS, fixed=0.01, per_row=0.001, **costs)
    device.slowdown = slowdown
    scheduler = Scheduler(device, overlap, lambda: device.now, retime=True)
    device.slowdown = 1
    return device, scheduler


def run(device, scheduler, seconds, streams=0):
    """As the worker does, with so many endless streams."""
    for slot in range(streams):
        scheduler.open(slot, Listener(0, 10**6), Sampling())
    until = device.now + seconds
    while device.now < until:
        scheduler.tick()
        device.now += 0 if scheduler.busy else 0.25


def gaps(listeners):
    return sum(listener.gaps for listener in listeners)


@pytest.mark.parametrize(("slowdown", "at_first"), [(3, 12), (20, SLOTS)])
def test_an_idle_model_recovers_from_a_slow_warm_up(slowdown, at_first):
    device, scheduler = warmed_up(slowdown)
    assert scheduler.capacity == at_first
    run(device, scheduler, 12)
    assert scheduler.capacity == pytest.approx(TRUE_CAPACITY, abs=1)


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("streams", [1, 40, 200])
def test_admission_comes_back_under_any_load_and_errs_low(streams, overlap):
    device, scheduler = warmed_up(20, overlap)
    run(device, scheduler, 15, streams)
    assert min(max(streams, 5), TRUE_CAPACITY - 15) <= scheduler.capacity <= TRUE_CAPACITY


def test_overload_never_turns_admission_off():
    device, scheduler = warmed_up()
    run(device, scheduler, 100, streams=200)
    assert scheduler.capacity == pytest.approx(TRUE_CAPACITY, rel=0.1)


def test_only_a_lasting_slowdown_turns_admission_off_and_only_while_it_lasts():
    device, scheduler = warmed_up()
    capacities = []
    for device.slowdown, seconds in [(20, 20), (20, 20), (1, 2)]:
        run(device, scheduler, seconds, streams=not capacities)
        capacities.append(scheduler.capacity)
    assert capacities == [1, SLOTS, pytest.approx(TRUE_CAPACITY, rel=0.1)]


def test_a_busy_spell_does_not_outlast_the_streams_that_saw_it():
    device, scheduler = warmed_up()
    device.slowdown = 4
    run(device, scheduler, 5, streams=1)
    assert scheduler.capacity < 10
    scheduler.free(0)
    device.slowdown = 1
    run(device, scheduler, 5)
    assert scheduler.capacity == pytest.approx(TRUE_CAPACITY, abs=1)


def test_made_up_ticks_are_rare_and_a_newcomer_waits_for_no_more_of_them():
    device, scheduler = warmed_up()
    run(device, scheduler, 2 * LONGEST_INTERVAL)
    before = device.made_up_ticks
    run(device, scheduler, 10 * LONGEST_INTERVAL)
    assert 0 < device.made_up_ticks - before <= 10 * 9  # a survey has nine widths
    while not scheduler.busy:
        run(device, scheduler, 0.001)
    before = device.made_up_ticks
    run(device, scheduler, 2 * LONGEST_INTERVAL, streams=1)
    assert device.made_up_ticks == before


def test_the_passes_of_starting_streams_do_not_count_against_the_capacity():
    pace = Pace(Survey({1: 0.011, 64: 0.074}), 64, FRAME_SECONDS)
    for _ in range(40):
        pace.record(Timing(2, 0, 0.03), 0, 0, has_pass=True)
    for _ in range(40):
        pace.record(Timing(22, 0, 0.03 + 0.03), 20, 0, has_pass=True)
    assert (pace.tick(2, voiced=False), pace.tick(20)) == pytest.approx((0.03, 0.03))


def test_each_speed_has_the_load_that_fits_its_shorter_frame():
    loads = warmed_up()[1].estimate().loads
    assert loads == pytest.approx([68 - 10 * speed for speed in SPEEDS], abs=2)


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("speeds", [(1.5,), (2,), (0.5,), (1, 1, 1, 1, 1, 1, 2), (0.5, 1.2, 2)])
def test_a_buffer_of_20_ms_is_enough_at_any_speed_under_overload(speeds, overlap):
    listeners = poisson(120, 5, speeds=speeds)
    admitted, peak = serve(Device(SLOTS, SLOTS, fixed=0.01, per_row=0.001), listeners, overlap)
    assert max(listener.silence for listener in admitted) < 0.02
    assert len(admitted) < len(listeners) and peak * sum(speeds) / len(speeds) > 40


def test_a_fast_listener_is_fed_faster_than_the_rest():
    listeners = [Listener(0.01 * index, 150) for index in range(45)] + [Listener(1, 150, speed=2)]
    serve(Device(SLOTS, SLOTS, fixed=0.01, per_row=0.001), listeners, admission=False)
    assert gaps(listeners) == 0


def test_streams_whose_contexts_grow_to_the_longest_have_no_gap():
    def gaps_with(longest_context):
        device = Device(SLOTS, SLOTS, fixed=0.01, per_row=0.001, per_step_of_context=0.000004)
        device.time_long_tick = lambda rows: device.time_tick(rows, rows * longest_context)
        return gaps(serve(device, poisson(50, 2, frames=(700, 700)))[0])

    assert gaps_with(longest_context=500) == 0 < gaps_with(longest_context=0)


def test_a_stream_counts_for_the_longest_context_until_its_text_ends_and_then_for_what_it_needs():
    device, scheduler = warmed_up(per_step_of_context=0.000004)  # A full context triples a row's cost.
    device.push = device.end = lambda *arguments: None

    def capacity_with(*entries, ended=True, context=0):
        for slot in range(40):
            scheduler.open(slot, Listener(0, 10**6, context=context), Sampling())
            for entry in entries:
                scheduler.push(slot, entry)
            if ended:
                scheduler.end(slot)
        return scheduler.capacity

    assert scheduler.capacity == capacity_with(Word("Hi"), ended=False) == 19
    assert capacity_with(*[Word("Hi")] * 5) == 43
    assert capacity_with(*[Word("Hi")] * 100) == capacity_with(Pause(500)) == 19
    assert capacity_with(Word("Hi"), context=500) == 19
