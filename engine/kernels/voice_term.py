"""The voice's part of cross-attention, without keys or values per voice.

The model attends to five speaker places of 125 positions. Each position is `padding + sinusoid`, plus
`projection(voice) - padding` where a speaker fills the place. Both projections are linear, so the first part
gives keys and values that all streams share, and the second moves to the query's side: attention then reads
the raw voice.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ...voices.embedding import VOICE_FRAMES

POSITIONS = 5 * VOICE_FRAMES  # `kyutai/checkpoint/files.py` refuses a checkpoint with more or fewer places.
FILLED_PLACES = 2  # at most, and from the first on
NO_VOICE = 0  # This row of the bank stays zero.


@dataclass(frozen=True)
class VoiceRows:
    """What all layers of one step share."""

    bank: Tensor  # [voices, 125, width]: embedding, a column of ones for the padding term, zeros
    rows: Tensor  # [B, FILLED_PLACES], the voice in each place
    speakers: int  # No row has more different voices. Only the PyTorch twin needs this and what follows.

    @cached_property
    def frames(self) -> Tensor:
        """[B, speakers * 125, width]"""
        return self.bank[self.rows[:, : self.speakers]].flatten(1, 2)

    @cached_property
    def filled(self) -> Tensor:
        return (self.rows != NO_VOICE)[:, None, :, None]


def voice_term(products: Tensor, heads: int, voices: VoiceRows) -> Tensor:
    """products [B, H * entries]. A head's entries are its query as a voice frame sees it (`width`), its
    scores for the shared keys (POSITIONS), and padding.

    The result is laid out alike: the weighted sum of the voice's frames, the weights, and zeros.
    """
    width = voices.bank.shape[2]
    products = products.view(len(products), heads, -1)
    voice_scores = torch.bmm(products[..., :width], voices.frames.mT)

    def by_place(per_position: Tensor) -> Tensor:
        return per_position[..., : FILLED_PLACES * VOICE_FRAMES].unflatten(-1, (FILLED_PLACES, -1))

    scores = products[..., width : width + POSITIONS].to(torch.float32, copy=True)
    by_place(scores).add_(voice_scores.unflatten(-1, (voices.speakers, -1)) * voices.filled)
    weights = scores.softmax(-1).to(products.dtype)
    voice_weights = by_place(weights) * voices.filled
    voice_weights = voice_weights.sum(2) if voices.speakers == 1 else voice_weights.flatten(2)
    result = torch.cat([torch.bmm(voice_weights, voices.frames), weights], -1)
    return F.pad(result, (0, products.shape[2] - result.shape[2])).flatten(1)
