"""The large transformer, which runs once per step."""

from typing import Any

from torch import Tensor

from ....kernels.ring_attention import Window
from ....kernels.voice_term import VoiceRows
from ....runtime.placement import Placement
from ..checkpoint.loading import done_with
from .embeddings import SummedEmbedding, text_tables
from .precision import place_of
from .voice_bank import cross_source


class Backbone:
    def __init__(self, place: Placement, lm: Any, conditions: Tensor) -> None:
        audio = [embedding.weight for embedding in lm.emb]
        self._embed = SummedEmbedding(place, [*text_tables(place, lm.text_emb), *audio, conditions])
        source = None if lm.transformer.layers[0].cross_attention is None else cross_source(place, lm)
        self._layers = [_BackboneLayer(place, layer, source) for layer in lm.transformer.layers]
        self._norm = place.norm(lm.out_norm)
        self.text_head = place_of("text head", place).linear(lm.text_linear.weight)

    def __call__(self, tokens: Tensor, pools: Tensor, window: Window, voices: VoiceRows | None) -> Tensor:
        """tokens [B, 2 text streams + codebooks + 1 condition] -> [B, dim]"""
        x = self._embed(tokens)
        for layer, pool in zip(self._layers, pools, strict=True):
            layer(x, pool, window, voices)
        return self._norm(x)


class _BackboneLayer:
    """Adds to `x` in place."""

    def __init__(self, place: Placement, layer: Any, source: Tensor | None) -> None:
        self._place = place
        self._qkv = place_of("attention in", place).linear(
            layer.self_attn.in_projs[0].weight, norm=layer.norm1
        )
        self._out = place_of("attention out", place).linear(layer.self_attn.out_projs[0].weight)
        self._cross = None if source is None else _CrossAttention(place, layer, source)
        self._expand = place_of("feed-forward in", place).linear(
            layer.gating.linear_in.weight, norm=layer.norm2, gated=True
        )
        self._contract = place_of("feed-forward out", place).linear(layer.gating.linear_out.weight)
        done_with(layer.gating.linear_in.weight)

    def __call__(self, x: Tensor, pool: Tensor, window: Window, voices: VoiceRows | None) -> None:
        self._out(self._place.kernels.ring_attention(self._qkv(x), pool, window), add_to=x)
        if self._cross and voices:
            self._cross(x, voices)
        self._contract(self._expand(x), add_to=x)


class _CrossAttention:
    def __init__(self, place: Placement, layer: Any, source: Tensor) -> None:
        cross = layer.cross_attention
        query, key, value = cross.in_projs[0].weight.chunk(3)
        keys, values = (  # [H, D, entries]
            (place.exact(weight) @ source.T).unflatten(0, (cross.num_heads, -1)) for weight in (key, value)
        )
        self._place = place
        self._heads: int = cross.num_heads
        self._query = place_of("voice query", place).linear(query, norm=layer.norm_cross)
        self._keys = place_of("voice keys", place).linear(keys.mT * keys.shape[1] ** -0.5)
        self._values = place_of("voice values", place).linear(values)
        self._out = place_of("voice out", place).linear(cross.out_projs[0].weight)

    def __call__(self, x: Tensor, voices: VoiceRows) -> None:
        weights = self._place.kernels.voice_term(self._keys(self._query(x)), self._heads, voices)
        self._out(self._values(weights), add_to=x)
