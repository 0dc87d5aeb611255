"""Compares two ways of running the model. The second is forced to choose the first one's tokens, since
after one different choice nothing later could be compared."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ....voices.embedding import VOICE_FRAMES, Embedding
from ....voices.recording import Prefix
from ...interface.slots import Phase, Sampling, SlotModel, SpeakerVoices, Word
from ...interface.text_tokens import PAD
from ...kernels.sampling import Draw
from ...kernels.suite import Kernels
from ...runtime.placement import Placement
from .checkpoint.voices import EmbeddingFormat
from .device.network import KyutaiNetwork
from .device.watch import WATCHED_ROWS
from .stages import Stages

SETTINGS = [{}, {"top_p": 0.8, "repetition_penalty": 1.3}, {"top_k": 0}]


class RehearsedModel(SlotModel, Protocol):
    """The parts of Kyutai's model that a rehearsal reaches into. The model rehearses itself as it loads."""

    network: KyutaiNetwork
    stages: Stages
    place: Placement


@dataclass
class Rehearsal:
    choices: list[tuple[Tensor, Tensor]] = field(default_factory=list)  # logits [B, lanes, V], tokens [B]
    pcm: list[np.ndarray] = field(default_factory=list)


def rehearse(model: RehearsedModel, frames: int) -> Rehearsal:
    """Speak made-up words in made-up voices, in slots that must be free."""
    random, rehearsal = np.random.default_rng(0), Rehearsal()
    slots = list(range(min(WATCHED_ROWS, model.max_rows)))
    guesser, model.stages.guesser = model.stages.guesser, None  # Each row must be a step of its own slot.
    for slot in slots:
        model.open(slot, _voices(model, slot, random), Sampling(seed=slot, temperature=0.6, **SETTINGS[slot]))
    model.stages.guesser = guesser
    try:
        for slot in slots:
            for length in random.integers(1, 4, frames + 30):
                model.push(slot, Word(tokens=tuple(random.integers(PAD + 1, 100, length).tolist())))
            model.end(slot)
        running = [slot for slot in slots if model.phase(slot) is Phase.STARTING]  # The cache may be small.
        while len(rehearsal.pcm) < frames:
            model.network.watch.clear()
            tick = model.tick(running)()
            rehearsal.choices += model.network.watch.read(len(running))
            rehearsal.pcm += [tick.pcm.copy()] if tick.voiced else []
    finally:
        for slot in slots:
            model.free(slot)
    return rehearsal


def _voices(model: RehearsedModel, slot: int, random: np.random.Generator) -> SpeakerVoices:
    """Made-up voices with fresh digests, so that no cached state is used. Slot 1 gets a dialogue."""
    format = model.info.voices
    if not (channels := format.channels if isinstance(format, EmbeddingFormat) else 0):
        return (Prefix(random.integers(0, 100, (2, model.network.codebooks)), secrets.token_bytes()),)
    first, second = (
        Embedding(random.standard_normal((channels, VOICE_FRAMES), np.float32), secrets.token_bytes())
        for _ in range(2)
    )
    return (first, second if slot == 1 else first)


class Forced(Kernels):
    """Runs the `others` kernels, but repeats the tokens of `rehearsal` in place of sampling.

    It reads them from the host, so it cannot be part of a graph.
    """

    def __init__(self, rehearsal: Rehearsal, others: Kernels) -> None:
        for name, kernel in vars(Kernels).items():
            if callable(kernel) and name != "sample":
                setattr(self, name, getattr(others, name))
        self._choices: Iterator[tuple[Tensor, Tensor]] = iter(rehearsal.choices)
        self.agreements: list[bool] = []  # whether the plain sampler makes each choice from the same logits

    def sample(self, logits: Tensor, draw: Draw, index: int) -> Tensor:
        given, tokens = next(self._choices)
        self.agreements += (super().sample(given.to(logits.device), draw, index).cpu() == tokens).tolist()
        return tokens.to(logits.device)


def logit_errors(got: Rehearsal, expected: Rehearsal) -> Tensor:
    """For each choice and row, relative to the size of the expected logits."""
    pairs = zip(got.choices, expected.choices, strict=True)
    return torch.cat([(a - b).flatten(1).norm(dim=1) / b.flatten(1).norm(dim=1) for (a, _), (b, _) in pairs])
