"""Launches the Triton kernels. They trust their arguments, which must be contiguous."""

import torch
from torch import Tensor

from ..feeder import REPORTED
from ..linear import Norm
from ..ring_attention import Window
from ..sampling import Draw
from ..suite import Kernels
from ..voice_term import VoiceRows
from . import (
    depth_attention,
    feeder,
    gate,
    noise_keys,
    normed_linear,
    ring_attention,
    sampling,
    snake,
    voice_term,
    windows,
)


class TritonKernels(Kernels):
    name = "Triton"

    def ring_attention(self, qkv: Tensor, pool: Tensor, window: Window) -> Tensor:
        out = qkv.new_empty(len(qkv), qkv.shape[1] // 3)
        tensors = (window.table, window.positions, window.turns, window.earlier)
        ring_attention.launch(qkv, pool, *tensors, out, window.context, window.lanes)
        return out

    def depth_attention(self, qkv: Tensor, cache: Tensor, step: int) -> Tensor:
        out = qkv.new_empty(len(qkv), qkv.shape[1] // 3)
        depth_attention.launch(qkv, cache, out, step)
        return out

    def voice_term(self, products: Tensor, heads: int, voices: VoiceRows) -> Tensor:
        out = torch.empty_like(products)
        voice_term.launch(products, voices.bank, voices.rows, out, heads)
        return out

    def sample(self, logits: Tensor, draw: Draw, index: int) -> Tensor:
        out = draw.recent.new_empty(len(logits))
        sampling.launch(logits, draw.settings, draw.keys, draw.recent, out, index, draw.first_stream + index)
        return out

    def noise_keys(self, seeds: Tensor, steps: Tensor) -> Tensor:
        out = torch.empty_like(seeds)
        noise_keys.launch(seeds, steps, out)
        return out

    def feed(self, offers: Tensor, state: Tensor, rows: Tensor, wishes: Tensor, max_padding: int) -> Tensor:
        out = rows.new_empty(len(rows), 2 + REPORTED)
        feeder.launch(offers, state, rows, wishes, out, max_padding)
        return out

    def gate(self, x: Tensor) -> Tensor:
        out = x.new_empty(len(x), x.shape[1] // 2)
        gate.launch(x, out)
        return out

    def normed_linear(self, x: Tensor, norm: Norm, matrix: Tensor, gated: bool) -> Tensor:
        # Tensor cores take float32 only by rounding it.
        if norm.bias is not None or x.dtype == torch.float32 or len(x) > normed_linear.MOST_ROWS:
            return super().normed_linear(x, norm, matrix, gated)
        out = x.new_empty(len(x), len(matrix) // (1 + gated))
        normed_linear.launch(x.contiguous(), norm.weight, matrix, out, norm.eps)
        return out

    def sliding_windows(self, x: Tensor, past: Tensor, slots: Tensor, dilation: int, elu: bool) -> Tensor:
        out = x.new_empty(*x.shape[:2], past.shape[1] // dilation + 1, x.shape[2])
        windows.launch(x.contiguous(), past, slots, out, dilation, elu)
        return out

    def snake(self, x: Tensor, terms: Tensor) -> Tensor:
        out = x.new_empty(x.shape)
        snake.launch(x.contiguous(), terms, out)
        return out
