"""The small transformer, which runs once per codebook within a step."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..layers import GatedFeedForward, Linear, Placement, RmsNorm
from .embeddings import SummedEmbedding, text_tables, token_tables

Choose = Callable[[int, Tensor], Tensor]  # (codebook, logits [B, lanes, V]) -> tokens [B]


class DepthModel:
    def __init__(self, place: Placement, lm: Any, codebooks: int) -> None:
        # Later codebooks share sets of weights. Sets beyond `codebooks` are not even loaded.
        self._set_of_codebook = list(lm.depformer_weights_per_step_schedule or range(lm.dep_q))[:codebooks]
        sets = range(max(self._set_of_codebook) + 1)
        self._inputs = Linear(place, torch.cat([lm.depformer_in[index].weight for index in sets]))
        self._layers = [[_Layer(place, layer, index) for layer in lm.depformer.layers] for index in sets]
        self._embed_text = SummedEmbedding(place, text_tables(place, lm.depformer_text_emb))
        self._tables = [place(token_tables(place, table)[0]) for table in lm.depformer_emb[: codebooks - 1]]
        self._heads = [Linear(place, head.weight) for head in lm.linears[:codebooks]]
        self._attention_heads: int = lm.depformer.layers[0].self_attn.num_heads

    def __call__(self, hidden: Tensor, text: Tensor, codebooks: int, choose: Choose) -> Tensor:
        """hidden [B, lanes, dim], text [B, 2] -> the first `codebooks` tokens, [B, codebooks]"""
        rows, lanes, _ = hidden.shape
        previous = self._embed_text(text)
        dim, heads = previous.shape[1], self._attention_heads
        inputs = self._inputs(hidden.flatten(0, 1)).view(rows, lanes, -1, dim).unbind(2)
        caches = hidden.new_empty(len(self._layers[0]), 2, rows * lanes, heads, codebooks, dim // heads)
        tokens = []
        for codebook, weights in enumerate(self._set_of_codebook[:codebooks]):
            if tokens:
                previous = F.embedding(tokens[-1], self._tables[codebook - 1])
            x = (inputs[weights] + previous[:, None]).flatten(0, 1)
            for layer, cache in zip(self._layers[weights], caches[..., : codebook + 1, :], strict=True):
                x = layer(x, cache)
            tokens.append(choose(codebook, self._heads[codebook](x).view(rows, lanes, -1)))
        return torch.stack(tokens, 1)


class _Layer:
    def __init__(self, place: Placement, layer: Any, weights: int) -> None:
        self._attention_norm, self._feed_norm = RmsNorm(place, layer.norm1), RmsNorm(place, layer.norm2)
        self._qkv = Linear(place, layer.self_attn.in_projs[weights].weight)
        self._out = Linear(place, layer.self_attn.out_projs[weights].weight)
        self._feed_forward = GatedFeedForward(place, layer.gating[weights])

    def __call__(self, x: Tensor, cache: Tensor) -> Tensor:
        """x [B, dim]; cache [2, B, H, codebooks so far, D], whose last entry this call fills."""
        _, rows, heads, _, head_dim = cache.shape
        qkv = self._qkv(self._attention_norm(x)).view(rows, 3, heads, 1, head_dim).transpose(0, 1)
        cache[..., -1:, :] = qkv[1:]
        x += self._out(F.scaled_dot_product_attention(qkv[0], cache[0], cache[1]).reshape(rows, -1))
        x += self._feed_forward(self._feed_norm(x))
        return x
