"""Token embeddings with their projections applied once, at load."""

from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ....runtime.placement import Placement


def token_tables(place: Placement, embedding: Any) -> list[Tensor]:
    """One table for each stream that a moshi embedding serves."""
    if embedding.demux_second_stream:
        projections = [embedding.out1, embedding.out2]
    elif embedding.low_rank is not None:
        projections = [embedding.low_rank]
    else:
        return [embedding.weight]
    return [place.exact(embedding.weight) @ place.exact(projection.weight).T for projection in projections]


def text_tables(place: Placement, embedding: Any) -> list[Tensor]:
    """The main and the second text stream. A model without a second one only ever gets -1 there."""
    main, *second = token_tables(place, embedding)
    return [main, *(second or [main[:0]])]


class SummedEmbedding:
    """Looks up column i of its input in table i, and adds the results. The token -1 adds nothing."""

    def __init__(self, place: Placement, tables: list[Tensor]) -> None:
        *starts, end = accumulate((len(table) + 1 for table in tables), initial=1)
        self._table = torch.zeros(end - 1, tables[0].shape[1], dtype=place.table_dtype, device=place.device)
        for start, table in zip(starts, tables, strict=True):
            self._table[start : start + len(table)] = table
        self._dtype = place.dtype
        self._starts = torch.tensor(starts, device=place.device)

    def __call__(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens + self._starts, self._table).sum(-2, dtype=self._dtype)
