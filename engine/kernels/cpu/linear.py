"""Calls `linear.cpp` on a layer's packed weights."""

import ctypes
from ctypes import c_float, c_int32, c_int64, c_void_p

from torch import Tensor

from ..linear import Weights
from ..quantization import Storage
from .arena import Arena
from .packing import Layout, Packed, pack


class _Matrix(ctypes.Structure):
    _fields_ = tuple(zip(Packed._fields, [*[c_void_p] * 5, c_float, *[c_int32] * 5], strict=True))


class PackedLinear:
    def __init__(
        self, library: ctypes.CDLL, weights: Weights, storage: Storage | None, arena: Arena | None = None
    ) -> None:
        self._linear = library.linear
        self._linear.argtypes = (c_void_p, c_void_p, *[c_int64] * 4, c_void_p, c_int64)
        self._linear.restype = None
        layout = Layout(library.vector_width(), library.int8_step())
        self._packed = packed = pack(weights, storage, layout, (arena or Arena()).keep)
        self._matrix = _Matrix(
            *(field.data_ptr() if isinstance(field, Tensor) else field for field in packed)
        )
        self.address = ctypes.addressof(self._matrix)
        self.inputs, self._outputs = packed.groups * packed.inputs, packed.groups * packed.outputs
        self.weight_bytes, self.products = packed.panels.nbytes, weights.matrix.numel()

    def __call__(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        shape, strides = x.shape, x.stride()
        assert shape[-1] == self.inputs and (strides[-1] == 1 or shape[-1] == 1)
        rows = (
            (shape[0], 1, strides[0], 0) if len(shape) == 2 else (shape[0], shape[1], strides[0], strides[1])
        )
        out = x.new_empty((rows[0] * rows[1], self._outputs)) if add_to is None else add_to
        self._linear(self.address, x.data_ptr(), *rows, out.data_ptr(), add_to is not None)
        return out
