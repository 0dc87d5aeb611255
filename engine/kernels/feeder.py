"""One step of the word feeder, for each row. The host makes the offers and reads the reports."""

import torch
from torch import Tensor

from ..interface.text_tokens import NEW_WORD, NOTHING, PAD

OFFERED = 5  # pairs in an offer: spelling, preview, and an entry's length, hold and preview length
COUNTERS = 4  # steps left to spell, tokens left to preview, hold, and patience: steps until a word must start
REPORTED = 3  # spelled, previewed, advanced


def feed(offers: Tensor, state: Tensor, rows: Tensor, wishes: Tensor, max_padding: int) -> Tensor:
    """offers [B, 2 * OFFERED + 1]; wishes [B], the model's text tokens.

    state [slots, COUNTERS + OFFERED] has the counters, then whether the last step used the first of each
    pair, and this call updates it. Returns [B, 2 + REPORTED]: the two text streams' tokens, then the report.
    """
    counters, used = state[rows].split([COUNTERS, OFFERED], 1)
    pairs, is_behind = offers.split([2 * OFFERED, 1], 1)
    offered = pairs.unflatten(1, (OFFERED, 2)).gather(2, (used * is_behind)[..., None])
    spelling, token, length, next_hold, ahead = offered[..., 0].unbind(1)
    to_spell, to_preview, hold, patience = counters.unbind(1)

    advances = (hold <= 0) & ((wishes == NEW_WORD) | (patience <= 0))
    starts_word = advances & (length > 0)
    to_spell, to_preview = to_spell + advances * length, to_preview + advances * ahead
    hold = torch.where(advances, next_hold, hold - 1)
    patience = (patience - 1).masked_fill_(starts_word, max_padding)

    spells = to_spell > 0
    marks = spells & (spelling % 2 == 1)
    previews = ~marks & (to_preview > 0)
    main = (spelling // 2).masked_fill_(~spells, PAD)
    second = token.masked_fill(~previews, NOTHING).masked_fill_(marks, NEW_WORD)

    used = torch.stack([spells, previews, advances, advances, advances], 1).long()
    counters = torch.stack([to_spell - used[:, 0], to_preview - used[:, 1], hold, patience], 1)
    state.index_copy_(0, rows, torch.cat([counters, used], 1))
    return torch.cat([main[:, None], second[:, None], used[:, :REPORTED]], 1)
