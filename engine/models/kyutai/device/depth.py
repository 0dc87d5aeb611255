"""The small transformer, which runs once per codebook within a step."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ....kernels.cpu.depth_layers import PackedDepthLayers
from ....kernels.cpu.operations import CpuKernels
from ....runtime.placement import Placement
from ..checkpoint.loading import done_with
from .embeddings import SummedEmbedding, text_tables, token_tables
from .precision import place_of

Choose = Callable[[int, Tensor], Tensor]  # (codebook, logits [B, lanes, V]) -> tokens [B]


class DepthModel:
    def __init__(self, place: Placement, lm: Any, codebooks: int) -> None:
        # Later codebooks share sets of weights. Sets beyond `codebooks` are not even loaded.
        self._set_of_codebook = list(lm.depformer_weights_per_step_schedule or range(lm.dep_q))[:codebooks]
        sets = range(max(self._set_of_codebook) + 1)
        self._inputs = place_of("depth inputs", place).linear(
            torch.cat([lm.depformer_in[index].weight for index in sets])
        )
        self._layers = [_DepthLayerSet(place, lm.depformer.layers, index) for index in sets]
        self._layer_count = len(lm.depformer.layers)
        self._embed_text = SummedEmbedding(place, text_tables(place, lm.depformer_text_emb))
        self._tables = [
            token_tables(place, table)[0].detach().to(place.device, place.table_dtype, copy=True)
            for table in lm.depformer_emb[: codebooks - 1]
        ]
        self._heads = [place_of("audio heads", place).linear(head.weight) for head in lm.linears[:codebooks]]
        done_with(lm.linears[0].weight)
        self._attention_heads: int = lm.depformer.layers[0].self_attn.num_heads

    def __call__(
        self, hidden: Tensor, text: Tensor, codebooks: int, choose: Choose
    ) -> tuple[Tensor, list[Tensor]]:
        """hidden [B, lanes, dim], text [B, 2] -> tokens [B, codebooks], and the logits of each"""
        rows, lanes, _ = hidden.shape
        previous = self._embed_text(text)
        dim, heads = previous.shape[1], self._attention_heads
        inputs = self._inputs(hidden.flatten(0, 1)).view(rows, lanes, -1, dim).unbind(2)
        caches = hidden.new_empty(self._layer_count, rows * lanes, codebooks, 2, heads, dim // heads)
        tokens, logits = [], []
        for codebook, weights in enumerate(self._set_of_codebook[:codebooks]):
            if tokens:
                previous = F.embedding(tokens[-1], self._tables[codebook - 1])
            x = (inputs[weights] + previous[:, None]).flatten(0, 1)
            self._layers[weights](x, caches, codebook)
            logits.append(self._heads[codebook](x).view(rows, lanes, -1))
            tokens.append(choose(codebook, logits[-1]))
        return torch.stack(tokens, 1), logits


class _DepthLayerSet:
    """One set of weights. It adds to `x` in place."""

    def __init__(self, place: Placement, layers: Any, weights: int) -> None:
        self._place = place
        self._layers = [_DepthLayer(place, layer, weights) for layer in layers]
        library, linears = place.tuning.library, [each for layer in self._layers for each in layer.linears]
        self._in_one_call = PackedDepthLayers(library, linears) if library else None

    def __call__(self, x: Tensor, caches: Tensor, codebook: int) -> None:
        if self._in_one_call and type(self._place.kernels) is CpuKernels:
            self._in_one_call(x, caches, codebook)
        else:
            for layer, cache in zip(self._layers, caches, strict=True):
                layer(x, cache, codebook)


class _DepthLayer:
    """Adds to `x` in place."""

    def __init__(self, place: Placement, layer: Any, weights: int) -> None:
        self._place = place
        self._qkv = place_of("depth attention in", place).linear(
            layer.self_attn.in_projs[weights].weight, norm=layer.norm1
        )
        self._out = place_of("depth attention out", place).linear(layer.self_attn.out_projs[weights].weight)
        self._expand = place_of("depth feed-forward in", place).linear(
            layer.gating[weights].linear_in.weight, norm=layer.norm2, gated=True
        )
        self._contract = place_of("depth feed-forward out", place).linear(
            layer.gating[weights].linear_out.weight
        )
        self.linears = self._qkv, self._out, self._expand, self._contract
        done_with(layer.gating[weights].linear_in.weight)

    def __call__(self, x: Tensor, cache: Tensor, codebook: int) -> None:
        self._out(self._place.kernels.depth_attention(self._qkv(x), cache, codebook), add_to=x)
        self._contract(self._expand(x), add_to=x)
