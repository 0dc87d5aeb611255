"""The voices in use, each held once on the device, and what every layer needs to attend to them."""

from typing import Any

import torch
import torch.nn.functional as F
from moshi.conditioners.base import TensorCondition
from torch import Tensor

from ...voices.embedding import VOICE_FRAMES, Embedding
from ..kernels.voice_attention import Voices
from ..layers import Placement

SPEAKER_PLACES = 5
FILLED_PLACES = 2  # at most
NO_VOICE = 0  # This row stays zero, for the unconditioned lane and the scratch slot.


def _aligned(size: int) -> int:
    """Tensor cores want multiples of 8."""
    return size + -size % 8


def cross_source(place: Placement, lm: Any) -> Tensor:
    """[width + positions, dim]: the projection of a voice frame, then the voice-free input."""
    conditioner = lm.condition_provider.conditioners["speaker_wavs"]
    positions = SPEAKER_PLACES * VOICE_FRAMES
    empty = TensorCondition(
        torch.zeros(1, positions, conditioner.dim), torch.zeros(1, positions, dtype=torch.bool)
    )
    padding = conditioner(empty)
    shared = lm.fuser.get_cross({"speaker_wavs": padding})[0]
    voice_map = torch.cat([conditioner.output_proj.weight.T, -padding.condition[0, :1]])
    parts = [F.pad(part, (0, 0, 0, _aligned(len(part)) - len(part))) for part in (voice_map, shared)]
    return place.exact(torch.cat(parts))


class VoiceBank:
    def __init__(self, place: Placement, channels: int, slots: int, lanes: int) -> None:
        self.channels = channels
        width, positions = _aligned(channels + 1), SPEAKER_PLACES * VOICE_FRAMES
        like = {"dtype": place.dtype, "device": place.device}
        # Left untouched, so that on a CPU only the rows in use become resident.
        self._frames = torch.empty(slots + 1, VOICE_FRAMES, width, **like)
        self._frames[NO_VOICE] = 0
        self._places = torch.zeros(slots + 1, lanes, FILLED_PLACES, 1, **like)
        self._row_of_lane = torch.full((slots + 1, lanes), NO_VOICE, device=place.device)
        self._bias = torch.zeros(width + _aligned(positions), **like)
        self._bias[width + positions :] = -torch.inf

        self._free = list(range(slots, NO_VOICE, -1))
        self._in_use: dict[bytes, tuple[int, set[int]]] = {}  # digest -> row, slots
        self._digest_of_slot: dict[int, bytes] = {}

    @property
    def voices_in_use(self) -> int:
        return len(self._in_use)

    def assign(self, slot: int, voice: Embedding, places: int) -> None:
        if voice.digest not in self._in_use:
            row = self._free.pop()
            frames = torch.zeros(self._frames.shape[1:])
            frames[:, : self.channels] = torch.from_numpy(voice.values).T
            frames[:, self.channels] = 1
            self._frames[row].copy_(frames)
            self._in_use[voice.digest] = row, set()
        row, users = self._in_use[voice.digest]
        users.add(slot)
        self._digest_of_slot[slot] = voice.digest
        self._row_of_lane[slot, 0].fill_(row)
        self._places[slot, 0].copy_(torch.arange(FILLED_PLACES)[:, None] < places)

    def release(self, slot: int) -> None:
        digest = self._digest_of_slot.pop(slot)
        row, users = self._in_use[digest]
        users.remove(slot)
        if not users:
            del self._in_use[digest]
            self._free.append(row)

    def select(self, rows: Tensor) -> Voices:
        frames = self._frames.index_select(0, self._row_of_lane[rows].flatten())
        return Voices(frames, self._places[rows].flatten(0, 1), self._bias)
