"""Each slot's sampling settings, and the choice of text and audio tokens under them."""

import hashlib
import secrets
from dataclasses import dataclass

import torch
from torch import Tensor

from ..config import Config
from ..kernels.sampling import gumbel_noise, penalize, sample
from ..slots import Sampling
from .depth import Choose
from .feeder import PAD
from .guidance import guide

TEXT_TOP_K = 25
PENALTY_WINDOW = 16  # frames


@dataclass(frozen=True)
class _Work:
    """The optional parts of audio sampling. Doing one that no row needs changes no result."""

    candidates: int
    top_p: bool
    penalty: bool


class Sampler:
    def __init__(self, config: Config, slots: int, vocabulary: int, device: torch.device) -> None:
        self.fixed_shapes = False  # A graph serves any settings, so it cannot skip work.
        self._config = config
        self._vocabulary = vocabulary
        self._seeds = torch.zeros(slots + 1, dtype=torch.int32, device=device)
        # temperature, top-k, top-p, repetition penalty, guidance, padding bonus
        self._settings = torch.ones(slots + 1, 6, device=device)
        self._work_of_slot: dict[int, _Work] = {}

    def assign(self, slot: int, sampling: Sampling, guidance: float) -> None:
        temperature = self._config.temp if sampling.temperature is None else sampling.temperature
        bonus = self._config.padding_bonus if sampling.padding_bonus is None else sampling.padding_bonus
        top_k = min(sampling.top_k or self._vocabulary, self._vocabulary) if temperature else 1
        penalty = sampling.repetition_penalty
        self._settings[slot].copy_(
            torch.tensor([temperature, top_k, sampling.top_p, penalty, guidance, bonus])
        )
        seed = secrets.randbits(64) if sampling.seed is None else sampling.seed
        digest = hashlib.blake2s(seed.to_bytes(8), digest_size=4).digest()
        self._seeds[slot].fill_(int.from_bytes(digest, signed=True))
        self._work_of_slot[slot] = _Work(top_k, sampling.top_p < 1, penalty != 1)

    def release(self, slot: int) -> None:
        del self._work_of_slot[slot]

    def choose_text(self, rows: Tensor, steps: Tensor, logits: Tensor) -> Tensor:
        temperature, *_, bonus = self._settings[rows].split(1, 1)
        logits = logits.float()
        logits[:, PAD : PAD + 1] += bonus
        vocabulary = logits.shape[1]
        top_k = min(TEXT_TOP_K, vocabulary)
        noise = gumbel_noise(self._seeds[rows], steps, torch.zeros_like(rows[:1]), vocabulary)[0]
        return sample(logits, noise, temperature, torch.full_like(rows, top_k - 1)[:, None], None, top_k)

    def audio_chooser(self, rows: Tensor, steps: Tensor, recent: Tensor) -> Choose:
        """recent [B, PENALTY_WINDOW, codebooks] holds the last tokens of the codebooks to be chosen."""
        work = self._work()
        temperature, top_k, top_p, penalty, strength, _ = self._settings[rows].split(1, 1)
        last_rank = top_k.long() - 1
        streams = torch.arange(1, recent.shape[2] + 1, device=rows.device)
        noise = gumbel_noise(self._seeds[rows], steps, streams, self._vocabulary)

        def choose(codebook: int, logits: Tensor) -> Tensor:
            logits = guide(logits, strength)
            if work.penalty:
                logits = penalize(logits, recent[..., codebook], penalty)
            nucleus = top_p if work.top_p else None
            return sample(logits, noise[codebook], temperature, last_rank, nucleus, work.candidates)

        return choose

    def _work(self) -> _Work:
        if self.fixed_shapes or not self._work_of_slot:
            return _Work(self._vocabulary, top_p=True, penalty=True)
        needs = self._work_of_slot.values()
        return _Work(
            max(need.candidates for need in needs),
            any(need.top_p for need in needs),
            any(need.penalty for need in needs),
        )
