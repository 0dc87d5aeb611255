"""Calls the C++ kernels. They trust their arguments, which must be contiguous."""

import ctypes
from collections.abc import Callable
from ctypes import c_int64, c_void_p

import torch
from torch import Tensor

from ..ring_attention import Window
from ..sampling import Draw
from ..suite import Kernels
from ..voice_term import POSITIONS, VoiceRows


class CpuKernels(Kernels):
    name = "C++"

    def __init__(self, library: ctypes.CDLL) -> None:
        def bind(name: str, pointers: int, sizes: int) -> Callable[..., None]:
            function = library[name]
            function.argtypes, function.restype = [c_void_p] * pointers + [c_int64] * sizes, None
            return function

        self._ring_attention = bind("ring_attention", 6, 7)
        self._depth_attention = bind("depth_attention", 3, 5)
        self._voice_term = bind("voice_term", 4, 6)
        self._sample = bind("sample", 5, 5)
        self._snake = bind("snake", 3, 2)

    def ring_attention(self, qkv: Tensor, pool: Tensor, window: Window) -> Tensor:
        _, page_steps, _, heads, size = pool.shape
        out = qkv.new_empty((qkv.shape[0], heads * size))
        self._ring_attention(
            *_pointers(qkv, pool, window.table, window.positions, window.turns, out),
            *(*window.positions.shape, heads, size, window.context, window.table.shape[1], page_steps),
        )
        return out

    def depth_attention(self, qkv: Tensor, cache: Tensor, step: int) -> Tensor:
        rows, steps, _, heads, size = cache.shape
        out = qkv.new_empty((rows, heads * size))
        self._depth_attention(*_pointers(qkv, cache, out), rows, steps, step, heads, size)
        return out

    def voice_term(self, products: Tensor, heads: int, voices: VoiceRows) -> Tensor:
        rows, entries = products.shape
        out = torch.empty_like(products)
        self._voice_term(
            *_pointers(products, voices.bank, voices.rows, out),
            *(rows, heads, *voices.bank.shape[1:], POSITIONS, entries // heads),
        )
        return out

    def sample(self, logits: Tensor, draw: Draw, index: int) -> Tensor:
        out = draw.recent.new_empty(logits.shape[:1])
        self._sample(
            *_pointers(logits, draw.settings, draw.keys, draw.recent[index], out),
            *(*logits.shape, draw.first_stream + index, draw.recent.shape[2]),
        )
        return out

    def snake(self, x: Tensor, terms: Tensor) -> Tensor:
        x, out = x.contiguous(), x.new_empty(x.shape)
        self._snake(*_pointers(x, terms, out), x.numel(), x.shape[-1])
        return out


def _pointers(*tensors: Tensor) -> list[int]:
    assert all(map(Tensor.is_contiguous, tensors))
    return list(map(Tensor.data_ptr, tensors))
