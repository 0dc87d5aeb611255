"""Drives the `step` contract as a host would."""

import random
from dataclasses import dataclass, field

import numpy as np

from voxtick.engine import Flag, init

RESET, END, FREE, PAD = -1, -2, -3, 3
VOICES = ("default.wav", "team/alice.wav", "team/bob.wav", "équipe/zoé 2.wav")


@dataclass
class Utterance:
    entries: list[list[int]]
    voice: object = VOICES[0]
    sampling: dict = field(default_factory=dict)
    abandon_after: int | None = None  # steps

    def updates(self, slot):
        first, *rest = self.entries
        return [
            (slot, [RESET, *first], self.voice, self.sampling),
            *[(slot, entry, None) for entry in rest],
            (slot, [END], None),
        ]


@dataclass
class Heard:
    codes: list = field(default_factory=list)
    pcm: list = field(default_factory=list)
    entry_steps: list = field(default_factory=list)
    steps: int = 0
    waits: int = 0


def utterance(seed, words, **settings):
    rng = random.Random(seed)
    entries = [[rng.randrange(4, 500) for _ in range(rng.choice((1, 1, 2, 3)))] for _ in range(words)]
    entries[0].insert(0, 1)
    return Utterance(entries, **{"voice": VOICES[seed % len(VOICES)]} | settings)


def start(folder, slots, **config):
    return init(slots, {"hf_repo": folder, "device": "cpu", "temp": 0} | config)


def step(service, updates=()):
    slots = service.batch_size
    pcm, flags, codes = np.zeros((slots, 1920), "f4"), np.zeros(slots, "u1"), np.zeros((slots, 33), "i4")
    service.step(updates, pcm, flags, codes)
    return pcm, flags.tolist(), codes


def speak(service, utterances, jitter=None, meddle=lambda: []):
    """With `jitter`, clients come late, take any slot and stall. `meddle` adds updates to each step."""
    results = [Heard() for _ in utterances]
    waiting, running = list(zip(utterances, results, strict=True)), {}
    while waiting or running:
        updates = meddle()
        for slot in range(service.batch_size):
            if slot not in running and waiting and (not jitter or jitter.random() < 0.2):
                text, heard = waiting.pop(0)
                first, *unsent = text.updates(slot)
                running[slot] = text, heard, unsent
                updates.append(first)
            if slot in running and (not jitter or jitter.random() < 0.3):
                unsent = running[slot][2]
                count = 1 if jitter else len(unsent)
                updates += unsent[:count]
                del unsent[:count]
        pcm, flags, codes = step(service, updates)
        for slot, (text, heard, _) in list(running.items()):
            if flags[slot] & Flag.WORD_FINISHED:
                heard.entry_steps.append(heard.steps)
            if flags[slot] & Flag.HAS_PCM:
                heard.codes.append(codes[slot].tolist())
                heard.pcm.append(pcm[slot])
            heard.steps += bool(flags[slot] & Flag.AR_STEP)
            heard.waits += bool(flags[slot] & Flag.MISSING_WORDS)
            if flags[slot] & Flag.IS_EOS or heard.steps == text.abandon_after:
                del running[slot]
    return results
