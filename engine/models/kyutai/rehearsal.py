"""Compares two ways of running the model. The second is forced to choose the first one's tokens, since
after one different choice nothing later could be compared."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ...voices.embedding import VOICE_FRAMES, Embedding
from ...voices.recording import Prefix
from ..kernels.sampling import Draw
from ..kernels.suite import Kernels
from ..slots import Phase, Sampling, Voices, Word
from .script import PAD
from .watch import WATCHED_ROWS

if TYPE_CHECKING:
    from .model import DsmModel

SETTINGS = [{}, {"top_p": 0.8, "repetition_penalty": 1.3}, {"top_k": 0}]


@dataclass
class Performance:
    choices: list[tuple[Tensor, Tensor]] = field(default_factory=list)  # logits [B, lanes, V], tokens [B]
    pcm: list[np.ndarray] = field(default_factory=list)


def rehearse(model: "DsmModel", frames: int) -> Performance:
    """Speak made-up words in made-up voices, in slots that must be free."""
    random, performance = np.random.default_rng(0), Performance()
    slots = list(range(min(WATCHED_ROWS, model.max_rows)))
    for slot in slots:
        model.open(slot, _voices(model, slot, random), Sampling(seed=slot, temperature=0.6, **SETTINGS[slot]))
    try:
        for slot in slots:
            for length in random.integers(1, 4, frames + 30):
                model.push(slot, Word(tokens=tuple(random.integers(PAD + 1, 100, length).tolist())))
        running = [slot for slot in slots if model.phase(slot) is Phase.STARTING]  # The cache may be small.
        while len(performance.pcm) < frames:
            model.network.watch.clear()
            tick = model.tick(running)()
            performance.choices += model.network.watch.read(len(running))
            performance.pcm += [tick.pcm.copy()] if tick.voiced else []
    finally:
        for slot in slots:
            model.free(slot)
    return performance


def _voices(model: "DsmModel", slot: int, random: np.random.Generator) -> Voices:
    """Each digest is new, so that no state is reused. The second slot has a dialogue."""
    if not (channels := model.info.voices.channels):
        return (Prefix(random.integers(0, 100, (2, model.network.codebooks)), secrets.token_bytes()),)
    first, second = (
        Embedding(random.standard_normal((channels, VOICE_FRAMES), np.float32), secrets.token_bytes())
        for _ in range(2)
    )
    return (first, second if slot == 1 else first)


class Forced(Kernels):
    """The plain kernels, or others, choosing as in `performance`. It cannot be part of a graph."""

    def __init__(self, performance: Performance, others: Kernels) -> None:
        self.ring_attention, self.depth_attention = others.ring_attention, others.depth_attention
        self.voice_term, self.gate = others.voice_term, others.gate
        self._choices: Iterator[tuple[Tensor, Tensor]] = iter(performance.choices)
        self.agreements: list[bool] = []  # whether the plain sampler makes each choice from the same logits

    def sample(self, logits: Tensor, draw: Draw, index: int) -> Tensor:
        given, tokens = next(self._choices)
        self.agreements += (super().sample(given.to(logits.device), draw, index).cpu() == tokens).tolist()
        return tokens.to(logits.device)


def logit_errors(got: Performance, expected: Performance) -> Tensor:
    """For each choice and row, relative to the size of the expected logits."""
    pairs = zip(got.choices, expected.choices, strict=True)
    return torch.cat([(a - b).flatten(1).norm(dim=1) / b.flatten(1).norm(dim=1) for (a, _), (b, _) in pairs])
