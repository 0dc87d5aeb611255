"""Each slot's sampling settings, and the choice of text and audio tokens under them."""

import hashlib
import secrets

import torch
from torch import Tensor

from ....interface.config import Config
from ....interface.slots import Sampling
from ....interface.text_tokens import NOTHING, PAD
from ....kernels.sampling import Draw, SamplingWork
from ....runtime.placement import Placement
from ....runtime.transfer import write
from .depth import Choose

TEXT_TOP_K = 25
PENALTY_WINDOW = 16  # frames


class Sampler:
    def __init__(
        self, config: Config, slots: int, text_tokens: int, audio_tokens: int, place: Placement
    ) -> None:
        self.fixed_shapes = False  # A graph serves any settings, so it cannot skip work.
        self._config = config
        self._place = place
        self._vocabulary = audio_tokens
        self._text_work = SamplingWork(min(TEXT_TOP_K, text_tokens), top_p=False, penalty=False)
        self._seeds = torch.zeros(slots + 1, dtype=torch.int32, device=place.device)
        # A draw's settings for text and for audio, then the padding bonus.
        self._settings = torch.ones(slots + 1, 11, device=place.device)
        self._work_of_slot: dict[int, SamplingWork] = {}

    def assign(self, slot: int, sampling: Sampling, guidance: float) -> None:
        temperature = self._config.temp if sampling.temperature is None else sampling.temperature
        bonus = self._config.padding_bonus if sampling.padding_bonus is None else sampling.padding_bonus
        top_k = min(sampling.top_k or self._vocabulary, self._vocabulary) if temperature else 1
        penalty = sampling.repetition_penalty
        text = [temperature, self._text_work.candidates, 1, 1, 1]
        write(self._settings[slot], [*text, temperature, top_k, sampling.top_p, penalty, guidance, bonus])
        seed = secrets.randbits(64) if sampling.seed is None else sampling.seed
        digest = hashlib.blake2s(seed.to_bytes(8), digest_size=4).digest()
        self._seeds[slot].fill_(int.from_bytes(digest, signed=True))
        self._work_of_slot[slot] = SamplingWork(top_k, sampling.top_p < 1, penalty != 1)

    def release(self, slot: int) -> None:
        del self._work_of_slot[slot]

    def choose_text(self, rows: Tensor, steps: Tensor, logits: Tensor) -> Tensor:
        """logits [B, 1, V], to which this adds the padding bonus"""
        settings = self._settings[rows]
        logits[:, :, PAD] += settings[:, 10:]
        keys, recent = self._keys(rows, steps), rows.new_full((1, len(rows), 1), NOTHING)
        draw = Draw(settings[:, :5].contiguous(), keys, recent, 0, logits.shape[2], self._text_work)
        return self._place.kernels.sample(logits, draw, 0)

    def audio_chooser(self, rows: Tensor, steps: Tensor, recent: Tensor) -> Choose:
        """recent [B, PENALTY_WINDOW, codebooks] holds the last tokens of the codebooks to be chosen."""
        settings, keys = self._settings[rows][:, 5:10].contiguous(), self._keys(rows, steps)
        draw = Draw(settings, keys, recent.permute(2, 0, 1).contiguous(), 1, self._vocabulary, self._work())
        return lambda codebook, logits: self._place.kernels.sample(logits, draw, codebook)

    def _keys(self, rows: Tensor, steps: Tensor) -> Tensor:
        return self._place.kernels.noise_keys(self._seeds[rows], steps)

    def _work(self) -> SamplingWork:
        if self.fixed_shapes or not self._work_of_slot:
            return SamplingWork(self._vocabulary, top_p=True, penalty=True)
        candidates, top_p, penalty = zip(*self._work_of_slot.values(), strict=True)
        return SamplingWork(max(candidates), any(top_p), any(penalty))
