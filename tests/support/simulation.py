"""A device, its model and its listeners, on a simulated clock."""

import random
from collections import deque
from dataclasses import dataclass

from voxtick.engine.interface.capacity import Capacity
from voxtick.engine.interface.slots import FRAME_SECONDS, Flag, ModelInfo, Phase, Sampling, SlotModel, Tick
from voxtick.engine.serving.scheduler import Scheduler
from voxtick.voices.formats import NoVoices

START_STEPS = 18
HOST_SECONDS = 0.0003  # per call of the scheduler


@dataclass
class Listener:
    """Plays from its first frame on, with no buffer."""

    arrives: float
    frames: int
    background: bool = False
    speed: float = 1
    context: int = 0  # before its first step
    steps: int = 0
    first_audio: float | None = None
    plays_until: float = 0.0
    gaps: int = 0
    silence: float = 0.0  # in all its gaps
    finished: float | None = None

    def hear(self, now):
        if self.first_audio is None:
            self.first_audio, self.plays_until = now - self.arrives, now
        self.gaps += now > self.plays_until
        self.silence += max(0, now - self.plays_until)
        self.plays_until = max(now, self.plays_until) + FRAME_SECONDS / self.speed


class Device(SlotModel):
    """Its costs are made up. Ticks queue as on a GPU, and each takes up to a tenth more than it should.

    With `steps_per_pass`, a starting slot takes so many steps in a tick, and then waits for its results.
    """

    info = ModelInfo("cpu", NoVoices(), 0)

    def __init__(
        self, slots, max_rows, fixed=0.004, per_row=0.00002, per_step_of_context=0, steps_per_pass=1
    ):
        self.slots, self.max_rows = slots, max_rows
        self.fixed, self.per_row, self.slowdown = fixed, per_row, 1
        self.per_step_of_context, self.longest_context = per_step_of_context, 500 * bool(per_step_of_context)
        self.steps_per_pass, self.in_pass = steps_per_pass, set()
        self.now = self.free_at = 0.0
        self.made_up_ticks = self.unread_ticks = 0
        self.listeners, self.widest = {}, 0
        self.random = random.Random(0)

    def cost(self, rows, context=0):
        return self.fixed + self.per_row * rows + self.per_step_of_context * context

    def time_tick(self, rows, context=0):
        assert not self.unread_ticks
        self.made_up_ticks += 1
        self.now += (seconds := self.slowdown * self.cost(rows, context))
        return seconds

    def time_long_tick(self, rows):
        return self.time_tick(rows, rows * self.longest_context)

    def context(self, slot):
        return min(self.listeners[slot].context + self.listeners[slot].steps, self.longest_context)

    def open(self, slot, voices, sampling):
        self.listeners[slot] = voices

    def free(self, slot):
        del self.listeners[slot]

    def phase(self, slot):
        if slot in self.in_pass:
            return Phase.COMPUTING
        return Phase.STARTING if self.listeners[slot].steps < START_STEPS else Phase.SPEAKING

    def tick(self, slots):
        listeners = {slot: self.listeners[slot] for slot in slots}
        assert len(listeners) == len(slots) <= self.max_rows
        self.widest = max(self.widest, len(slots))
        voiced = {slot for slot in slots if self.phase(slot) is Phase.SPEAKING}
        earlier = {  # steps
            slot: min(self.steps_per_pass, START_STEPS - listeners[slot].steps) - 1
            for slot in slots
            if slot not in voiced and self.steps_per_pass > 1
        }
        self.in_pass |= earlier.keys()
        cost = 0.3 * self.cost(len(slots)) + (0.7 * self.cost(len(voiced)) if voiced else 0)
        cost += 0.3 * self.cost(sum(earlier.values())) if earlier else 0
        cost += self.per_step_of_context * sum(map(self.context, slots)) if self.longest_context else 0
        self.unread_ticks += 1
        self.free_at = done = max(self.now, self.free_at) + cost * self.slowdown * self.random.uniform(1, 1.1)
        last = set()
        for slot, listener in listeners.items():
            listener.steps += 1 + earlier.get(slot, 0)
            if listener.steps == START_STEPS + listener.frames:
                last.add(slot)

        def results():
            self.now = max(self.now, done)
            self.in_pass -= earlier.keys()
            self.unread_ticks -= 1
            present = [slot for slot in slots if self.listeners.get(slot) is listeners[slot]]
            flags = {slot: Flag.IS_EOS if slot in last else Flag.AR_STEP for slot in present}
            earlier_flags = {slot: [Flag.AR_STEP] * steps for slot, steps in earlier.items()}
            return Tick(flags, [slot for slot in present if slot in voiced], earlier_flags=earlier_flags)

        return results


def poisson(rate, seconds, frames=(25, 100), seed=0, speeds=(1,), context=0):
    rng, now, listeners = random.Random(seed), 0, []
    while (now := now + rng.expovariate(rate)) < seconds:
        speed = speeds[len(listeners) % len(speeds)]
        listeners.append(Listener(now, rng.randint(*frames), speed=speed, context=context))
    return listeners


def serve(device, listeners, overlap=True, admission=True):
    """Returns the listeners that were admitted, and the most that were live at once."""
    scheduler = Scheduler(device, overlap, lambda: device.now)
    device.now = 0.0
    coming = deque(sorted(listeners, key=lambda listener: listener.arrives))
    free, running, admitted, live, peak = list(range(device.slots)), {}, [], {}, 0
    while coming or running:
        device.now = device.now + HOST_SECONDS if running else max(device.now, coming[0].arrives)
        capacity = None if admission else Capacity(device.slots)
        while coming and coming[0].arrives <= device.now:
            listener, capacity = coming.popleft(), capacity or scheduler.estimate()
            if free and (listener.background or capacity.admits(listener.speed, live.values())):
                running[slot := free.pop()] = listener
                scheduler.open(slot, listener, Sampling(), listener.background, listener.speed)
                admitted.append(listener)
                if not listener.background:
                    live[slot] = listener.speed
        peak, tick = max(peak, len(live)), scheduler.tick()
        for slot in tick.voiced:
            running[slot].hear(device.now)
        for slot, flags in tick.flags.items():
            if flags is Flag.IS_EOS:
                running.pop(slot).finished = device.now
                live.pop(slot, None)
                free.append(slot)
    return admitted, peak
