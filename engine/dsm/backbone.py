"""The large transformer, which runs once per step."""

from typing import Any

from torch import Tensor

from ..kernels.ring_attention import Window, ring_attention
from ..kernels.voice_attention import Voices, voice_attention
from ..layers import GatedFeedForward, LayerNorm, Linear, Placement, RmsNorm
from .embeddings import SummedEmbedding, text_tables
from .voice_bank import cross_source


class Backbone:
    def __init__(self, place: Placement, lm: Any, conditions: Tensor) -> None:
        audio = [embedding.weight for embedding in lm.emb]
        self._embed = SummedEmbedding(place, [*text_tables(place, lm.text_emb), *audio, conditions])
        source = None if lm.transformer.layers[0].cross_attention is None else cross_source(place, lm)
        self._layers = [_Layer(place, layer, source) for layer in lm.transformer.layers]
        self._norm = RmsNorm(place, lm.out_norm)
        self.text_head = Linear(place, lm.text_linear.weight)

    def __call__(self, tokens: Tensor, pools: Tensor, window: Window, voices: Voices | None) -> Tensor:
        """tokens [B, 2 text streams + codebooks + 1 condition] -> [B, dim]"""
        x = self._embed(tokens)
        for layer, pool in zip(self._layers, pools, strict=True):
            x = layer(x, pool, window, voices)
        return self._norm(x)


class _Layer:
    def __init__(self, place: Placement, layer: Any, source: Tensor | None) -> None:
        self._self_norm = RmsNorm(place, layer.norm1)
        self._qkv = Linear(place, layer.self_attn.in_projs[0].weight)
        self._self_out = Linear(place, layer.self_attn.out_projs[0].weight)
        self._cross = None if source is None else _CrossAttention(place, layer, source)
        self._feed_norm = RmsNorm(place, layer.norm2)
        self._feed_forward = GatedFeedForward(place, layer.gating)

    def __call__(self, x: Tensor, pool: Tensor, window: Window, voices: Voices | None) -> Tensor:
        x += self._self_out(ring_attention(self._qkv(self._self_norm(x)), pool, window))
        if self._cross and voices:
            x += self._cross(x, voices)
        x += self._feed_forward(self._feed_norm(x))
        return x


class _CrossAttention:
    def __init__(self, place: Placement, layer: Any, source: Tensor) -> None:
        cross = layer.cross_attention
        query, key, value = cross.in_projs[0].weight.chunk(3)
        keys, values = (
            (place.exact(weight) @ source.T).unflatten(0, (cross.num_heads, -1)) for weight in (key, value)
        )
        self._norm = LayerNorm(place, layer.norm_cross)
        self._query = Linear(place, query)
        self._keys = place(keys * keys.shape[1] ** -0.5)
        self._values = place(values.mT)
        self._out = Linear(place, cross.out_projs[0].weight)

    def __call__(self, x: Tensor, voices: Voices) -> Tensor:
        return self._out(voice_attention(self._query(self._norm(x)), self._keys, self._values, voices))
