"""The voices in use, each held once on the device, and what every layer needs to attend to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from moshi.conditioners.base import TensorCondition
from torch import Tensor

from .....voices.embedding import VOICE_FRAMES, Embedding
from ....kernels.voice_term import FILLED_PLACES, NO_VOICE, POSITIONS, VoiceRows
from ....runtime.placement import Placement
from ....runtime.transfer import write


def _aligned(size: int) -> int:
    """Tensor cores and vector registers want multiples of 16."""
    return size + -size % 16


def cross_source(place: Placement, lm: Any) -> Tensor:
    """[width + positions, dim]: the projection of a voice frame, then the voice-free input."""
    conditioner = lm.condition_provider.conditioners["speaker_wavs"]
    empty = TensorCondition(
        torch.zeros(1, POSITIONS, conditioner.dim), torch.zeros(1, POSITIONS, dtype=torch.bool)
    )
    padding = conditioner(empty)
    shared = lm.fuser.get_cross({"speaker_wavs": padding})[0]
    voice_map = torch.cat([conditioner.output_proj.weight.T, -padding.condition[0, :1]])
    parts = [F.pad(part, (0, 0, 0, _aligned(len(part)) - len(part))) for part in (voice_map, shared)]
    return place.exact(torch.cat(parts))


class VoiceBank:
    def __init__(self, place: Placement, channels: int, slots: int, lanes: int) -> None:
        self.channels = channels
        width = _aligned(channels + 1)
        like = {"dtype": place.dtype, "device": place.device}
        # Left untouched, so that on a CPU only the rows in use become resident.
        self._frames = torch.empty(FILLED_PLACES * slots + 1, VOICE_FRAMES, width, **like)
        self._frames[NO_VOICE] = 0
        self._row_of_place = torch.full((slots + 1, lanes, FILLED_PLACES), NO_VOICE, device=place.device)

        self._free = list(range(FILLED_PLACES * slots, NO_VOICE, -1))
        self._in_use: dict[bytes, tuple[int, set[int]]] = {}  # digest -> row, slots
        self._digests_of_slot: dict[int, set[bytes]] = {}
        self.fixed_shapes = False  # A graph serves any stream, so it always reads two voices.

    @property
    def voices_in_use(self) -> int:
        return len(self._in_use)

    def assign(self, slot: int, voices: Sequence[Embedding]) -> None:
        """Each voice fills one of the model's speaker places, in order."""
        rows = [self._row_for(slot, voice) for voice in voices]
        self._digests_of_slot[slot] = {voice.digest for voice in voices}
        write(self._row_of_place[slot, 0], [*rows, NO_VOICE][:FILLED_PLACES])

    def _row_for(self, slot: int, voice: Embedding) -> int:
        if voice.digest not in self._in_use:
            row = self._free.pop()
            frames = np.zeros(self._frames.shape[1:], np.float32)
            frames[:, : self.channels] = voice.values.T
            frames[:, self.channels] = 1
            write(self._frames[row], frames)
            self._in_use[voice.digest] = row, set()
        row, users = self._in_use[voice.digest]
        users.add(slot)
        return row

    def release(self, slot: int) -> None:
        for digest in self._digests_of_slot.pop(slot):
            row, users = self._in_use[digest]
            users.remove(slot)
            if not users:
                del self._in_use[digest]
                self._free.append(row)

    def select(self, rows: Tensor) -> VoiceRows:
        has_dialogue = self.fixed_shapes or any(
            len(digests) > 1 for digests in self._digests_of_slot.values()
        )
        return VoiceRows(
            self._frames, self._row_of_place[rows].flatten(0, 1), FILLED_PLACES if has_dialogue else 1
        )
