"""Mimi's decoder: one frame of codes in, 1,920 samples out, for any set of slots."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from moshi.modules.conv import StreamingConv1d, StreamingConvTranspose1d
from moshi.modules.seanet import SEANetResnetBlock
from torch import Tensor, nn

from ...voices.errors import SetupError
from ..kernels.ring_attention import Window
from ..paged_cache import AttentionShape, PagedCache
from ..placement import Placement
from .layers import CausalConv, CausalUpsample, Chain, DepthwiseUpsample, Layer, SlotMemory, elu


class MimiDecoder:
    def __init__(self, mimi: Any, codebooks: int, slots: int, place: Placement) -> None:
        place = replace(place, dtype=torch.float32, int8=False)  # Rounding here would be audible.
        self._memory = SlotMemory(slots, place)
        self._dequantize = _Dequantizer(place, mimi.quantizer, codebooks)
        upsample = mimi.upsample.convtr.convtr.convtr
        self._steps_per_frame: int = upsample.stride[0]
        self._upsample = DepthwiseUpsample(self._memory, upsample.weight, self._steps_per_frame)
        transformer = mimi.decoder_transformer.transformer
        self._layers = [_TransformerLayer(place, layer) for layer in transformer.layers]
        self.cache = PagedCache(slots, 1, AttentionShape.of(transformer), place)
        self._positions = self._memory.zeros(1, dtype=torch.long)
        self._synthesize = Chain([_convert(self._memory, module) for module in mimi.decoder.model])

    def reset(self, slot: int) -> None:
        self._memory.reset(slot)
        self.cache.release(slot)

    def save(self, slot: int) -> list[Tensor]:
        return [self.cache.save(slot), *self._memory.save(slot)]

    def restore(self, slot: int, saved: list[Tensor]) -> None:
        self.cache.restore(slot, saved[0])
        self._memory.restore(slot, saved[1:])

    def reserve(self, frames_of_slot: Mapping[int, int]) -> int:
        """Make room for each slot's first frames, and return the `pages` that decoding needs."""
        return self.cache.reserve(
            {slot: frames * self._steps_per_frame for slot, frames in frames_of_slot.items()}
        )

    def decode(self, rows: Tensor, codes: Tensor, pages: int) -> Tensor:
        """codes [B, codebooks] -> pcm [B, samples]"""
        x = self._upsample(self._dequantize(codes)[:, None], rows)
        start = self._positions[rows]
        self._positions.index_copy_(0, rows, start + self._steps_per_frame)
        self._positions[-1].zero_()  # so that padding rows have nothing to attend to
        window = self.cache.window(rows, start + torch.arange(x.shape[1], device=x.device), pages)
        x = x.flatten(0, 1)
        for layer, pool in zip(self._layers, self.cache.pool, strict=True):
            layer(x, pool, window)
        return self._synthesize(x.unflatten(0, (len(rows), -1)), rows)[..., 0]


class _Dequantizer:
    """The semantic and the acoustic codebooks are summed apart, since each group has its own projection."""

    def __init__(self, place: Placement, quantizer: Any, codebooks: int) -> None:
        groups = (quantizer.rvq_first, quantizer.rvq_rest)
        books = [layer.embedding for group in groups for layer in group.vq.layers][:codebooks]
        self._semantic: int = quantizer.n_q_semantic
        self._table = place(torch.cat(books))
        self._offsets = torch.arange(codebooks, device=place.device) * len(books[0])
        self._project = place.linear(torch.cat([group.output_proj.weight[..., 0] for group in groups], 1))

    def __call__(self, codes: Tensor) -> Tensor:
        vectors = F.embedding(codes + self._offsets, self._table)
        semantic, acoustic = vectors[:, : self._semantic], vectors[:, self._semantic :]
        return self._project(torch.cat([semantic.sum(1), acoustic.sum(1)], 1))


class _TransformerLayer:
    """Adds to `x` in place."""

    def __init__(self, place: Placement, layer: Any) -> None:
        self._place = place
        self._qkv = place.linear(layer.self_attn.in_projs[0].weight, norm=layer.norm1)
        self._expand = place.linear(layer.linear1.weight, norm=layer.norm2)
        # The layer scales are folded into the projections before them.
        self._out = place.linear(layer.layer_scale_1.scale[:, None] * layer.self_attn.out_projs[0].weight)
        self._contract = place.linear(layer.layer_scale_2.scale[:, None] * layer.linear2.weight)

    def __call__(self, x: Tensor, pool: Tensor, window: Window) -> None:
        self._out(self._place.kernels.ring_attention(self._qkv(x), pool, window), add_to=x)
        self._contract(F.gelu(self._expand(x)), add_to=x)


def _convert(memory: SlotMemory, module: Any) -> Layer:
    if isinstance(module, StreamingConv1d) and module.pad_mode == "constant":
        conv: Any = module.conv.conv
        return CausalConv(memory, conv.weight, conv.bias, conv.dilation[0])
    if isinstance(module, StreamingConvTranspose1d):
        conv = module.convtr.convtr
        return CausalUpsample(memory, conv.weight, conv.bias, conv.stride[0])
    if isinstance(module, SEANetResnetBlock) and isinstance(module.shortcut, nn.Identity):
        return Chain([_convert(memory, inner) for inner in module.block], residual=True)
    if isinstance(module, nn.ELU) and module.alpha == 1:
        return elu
    raise SetupError(f"this checkpoint's Mimi has a {type(module).__name__} layer that voxtick cannot run")
