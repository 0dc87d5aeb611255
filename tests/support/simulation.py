"""A device, its model and its listeners, on a simulated clock."""

import random
from collections import deque
from dataclasses import dataclass

from voxtick.engine.scheduler import Scheduler
from voxtick.engine.slots import FRAME_SECONDS, Flag, ModelInfo, Phase, Sampling, SlotModel, Tick
from voxtick.voices.formats import VoiceFormat

START_STEPS = 18
HOST_SECONDS = 0.0003  # per call of the scheduler


@dataclass
class Listener:
    """Plays from its first frame on, with no buffer."""

    arrives: float
    frames: int
    background: bool = False
    steps: int = 0
    first_audio: float | None = None
    plays_until: float = 0.0
    gaps: int = 0
    finished: float | None = None

    def hear(self, now):
        if self.first_audio is None:
            self.first_audio, self.plays_until = now - self.arrives, now
        self.gaps += now > self.plays_until
        self.plays_until = max(now, self.plays_until) + FRAME_SECONDS


class Device(SlotModel):
    """Its costs are made up. Ticks queue as on a GPU, and each takes up to a tenth more than it should."""

    info = ModelInfo("cpu", VoiceFormat("none"), 0)

    def __init__(self, slots, max_rows, fixed=0.004, per_row=0.00002):
        self.slots, self.max_rows = slots, max_rows
        self.fixed, self.per_row, self.slowdown = fixed, per_row, 1
        self.now = self.free_at = 0.0
        self.listeners, self.widest = {}, 0
        self.random = random.Random(0)

    def time_tick(self, rows):
        return self.fixed + self.per_row * rows

    def open(self, slot, voices, sampling):
        self.listeners[slot] = voices

    def free(self, slot):
        del self.listeners[slot]

    def phase(self, slot):
        return Phase.STARTING if self.listeners[slot].steps < START_STEPS else Phase.SPEAKING

    def tick(self, slots):
        listeners = {slot: self.listeners[slot] for slot in slots}
        assert len(listeners) == len(slots) <= self.max_rows
        self.widest = max(self.widest, len(slots))
        voiced = {slot for slot in slots if self.phase(slot) is Phase.SPEAKING}
        cost = 0.3 * self.time_tick(len(slots)) + (0.7 * self.time_tick(len(voiced)) if voiced else 0)
        self.free_at = done = max(self.now, self.free_at) + cost * self.slowdown * self.random.uniform(1, 1.1)
        last = set()
        for slot, listener in listeners.items():
            listener.steps += 1
            if listener.steps == START_STEPS + listener.frames:
                last.add(slot)

        def results():
            self.now = max(self.now, done)
            present = [slot for slot in slots if self.listeners.get(slot) is listeners[slot]]
            flags = {slot: Flag.IS_EOS if slot in last else Flag.AR_STEP for slot in present}
            return Tick(flags, [slot for slot in present if slot in voiced])

        return results


def poisson(rate, seconds, frames=(25, 100), seed=0):
    rng, now, listeners = random.Random(seed), 0, []
    while (now := now + rng.expovariate(rate)) < seconds:
        listeners.append(Listener(now, rng.randint(*frames)))
    return listeners


def serve(device, listeners, overlap=True, admission=True):
    """Returns the listeners that were admitted, and the most that were live at once."""
    scheduler = Scheduler(device, overlap, lambda: device.now)
    coming = deque(sorted(listeners, key=lambda listener: listener.arrives))
    free, running, admitted, live, peak = list(range(device.slots)), {}, [], 0, 0
    while coming or running:
        device.now = device.now + HOST_SECONDS if running else max(device.now, coming[0].arrives)
        capacity = scheduler.capacity if admission else device.slots
        while coming and coming[0].arrives <= device.now:
            listener = coming.popleft()
            if free and (listener.background or live < capacity):
                running[slot := free.pop()] = listener
                scheduler.open(slot, listener, Sampling(), listener.background)
                admitted.append(listener)
                live += not listener.background
        peak, tick = max(peak, live), scheduler.tick()
        for slot in tick.voiced:
            running[slot].hear(device.now)
        for slot, flags in tick.flags.items():
            if flags is Flag.IS_EOS:
                running[slot].finished = device.now
                live -= not running.pop(slot).background
                free.append(slot)
    return admitted, peak
