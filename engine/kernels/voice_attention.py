"""Cross-attention to the voice, without keys or values per voice.

The model attends to five speaker places of 125 positions. Each position is `padding + sinusoid`, plus
`projection(voice) - padding` where a speaker fills the place. Both projections are linear, so the first part
gives keys and values that all streams share, and the second moves to the query's side: attention then reads
the raw voice.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Voices(NamedTuple):
    """What all layers of one step share."""

    frames: Tensor  # [B, 1 or places, 125, width]: embedding, a column of ones for the padding term, zeros
    places: Tensor  # [B, places, 1]: 1 where the voice fills that speaker place
    bias: Tensor  # [width + positions]: -inf at the positions that only pad the shape


def voice_attention(queries: Tensor, keys: Tensor, values: Tensor, voices: Voices) -> Tensor:
    """queries [B, dim]; keys [H, D, width + positions], scaled; values [H, width + positions, D].

    The first `width` entries project a voice frame; the rest are the shared keys and values.
    """
    rows, speakers, length, width = voices.frames.shape
    places, frames = voices.places.shape[1], voices.frames.flatten(1, 2)
    products = torch.baddbmm(voices.bias, queries.view(rows, len(keys), -1).transpose(0, 1), keys)
    voice_scores = torch.bmm(products[..., :width].transpose(0, 1), frames.mT)  # [B, H, speakers * 125]

    def by_place(per_position: Tensor) -> Tensor:
        return per_position[..., : places * length].unflatten(-1, (places, length))

    scores = products[..., width:].float()  # [H, B, positions]
    by_place(scores).addcmul_(voice_scores.transpose(0, 1).unflatten(-1, (speakers, length)), voices.places)
    weights = scores.softmax(-1).to(queries.dtype)
    voice_weights = by_place(weights) * voices.places
    voice_weights = voice_weights.sum(2) if speakers == 1 else voice_weights.flatten(2)
    pooled = torch.bmm(voice_weights.transpose(0, 1), frames).transpose(0, 1)  # [H, B, width]
    return torch.bmm(torch.cat([pooled, weights], -1), values).transpose(0, 1).reshape(rows, -1)
