"""Calls `depth_layers.cpp` on one set of the depth model's weights."""

import ctypes
from collections.abc import Sequence
from ctypes import c_int64, c_void_p
from typing import cast

from torch import Tensor

from ..linear import Linear
from .linear import PackedLinear


class PackedDepthLayers:
    def __init__(self, library: ctypes.CDLL, linears: Sequence[Linear]) -> None:
        """`linears` are packed, and come four to a layer, in the order in which they run."""
        self._run = library.depth_layers
        self._run.argtypes, self._run.restype = [c_void_p] * 3 + [c_int64] * 7, None
        self._linears = cast(Sequence[PackedLinear], linears)
        self._layers = (c_void_p * len(linears))(*(linear.address for linear in self._linears))
        self._hidden = self._linears[-1].inputs

    def __call__(self, x: Tensor, caches: Tensor, step: int) -> None:
        """Adds to x [rows, dim]. caches [layers, rows, steps, 2, heads, size]"""
        assert x.is_contiguous() and caches.is_contiguous()
        layers, rows, steps, _, heads, size = caches.shape
        self._run(
            self._layers,
            x.data_ptr(),
            caches.data_ptr(),
            self._hidden,
            step,
            layers,
            rows,
            steps,
            heads,
            size,
        )
