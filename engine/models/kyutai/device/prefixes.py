"""The audio prefix of each slot, for models that clone a voice by continuing it.

A stream with a prefix of P frames starts with P steps that have no text. Audio lags text, so the prefix's
codes are forced for the length of that lag too, and the stream's own first frame follows the prefix's last.
"""

import numpy as np
import torch
from torch import Tensor

from .....voices.recording import MAX_PREFIX_FRAMES as MAX_FRAMES
from ....interface.text_tokens import NOTHING
from ....runtime.transfer import write


class Prefixes:
    def __init__(self, slots: int, codebooks: int, device: torch.device) -> None:
        # The last frame stays empty, and stands for all that lies outside the prefix.
        self._codes = torch.full(
            (slots + 1, MAX_FRAMES + 1, codebooks), NOTHING, dtype=torch.int16, device=device
        )
        self.lengths = torch.zeros(slots + 1, 1, dtype=torch.long, device=device)

    def assign(self, slot: int, codes: np.ndarray) -> None:
        self._codes[slot].fill_(NOTHING)
        write(self._codes[slot, : len(codes)], codes[:, : self._codes.shape[2]])
        self.lengths[slot].fill_(len(codes))

    def at(self, rows: Tensor, frames: Tensor) -> Tensor:
        """frames [B, codebooks] -> each codebook's code in its frame, or NOTHING"""
        frames = frames.clamp(-1, MAX_FRAMES) % (MAX_FRAMES + 1)
        return self._codes[rows[:, None], frames, torch.arange(frames.shape[1], device=rows.device)].long()
