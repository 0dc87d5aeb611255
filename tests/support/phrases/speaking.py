"""Drives a phrase model without a server."""

import time
from types import SimpleNamespace

import numpy as np
from support.serving import PATIENCE

from voxtick.engine.interface.slots import Flag, Phase, Sampling


def start(model, slot, voice, entries):
    model.open(slot, (voice,), Sampling(seed=1))
    for entry in entries:
        model.push(slot, entry)
    model.end(slot)


def finish(model, slot, others=()):
    """Returns its audio and word times, or raises its error. The `others` are more urgent, and never read."""
    frames, words = [], []

    try:
        while True:
            deadline = time.monotonic() + PATIENCE
            while model.phase(slot) is not Phase.SPEAKING:
                assert time.monotonic() < deadline, "timed out"
                model.compute([each for each in (*others, slot) if model.phase(each) is Phase.COMPUTING])
                time.sleep(0.001)
            tick = model.tick([slot])()
            if tick.failures:
                raise tick.failures[slot]
            frames.append(tick.pcm.ravel())
            words += [word for _, word in tick.words]
            if tick.flags[slot] & Flag.IS_EOS:
                return SimpleNamespace(pcm=np.concatenate(frames), words=words)
    finally:
        model.free(slot)


def speak_all(model, voice, entries):
    start(model, 0, voice, entries)
    return finish(model, 0)
