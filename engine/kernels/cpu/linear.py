"""Packs a linear layer's weights for `linear.cpp`, and calls it."""

import ctypes
from ctypes import c_float, c_int32, c_int64, c_void_p

import torch
import torch.nn.functional as F
from torch import Tensor

from ..linear import Weights, quantize

STRIP = 4  # as in linear.cpp
_POINTERS = ("panels", "scales", "bias", "norm_weight", "norm_bias")
_SIZES = ("weight_bytes", "groups", "inputs", "outputs", "gated")


class _Matrix(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in _POINTERS),
        ("eps", c_float),
        *((name, c_int32) for name in _SIZES),
    )


class PackedLinear:
    def __init__(self, library: ctypes.CDLL, weights: Weights, int8: bool) -> None:
        self._linear = library.linear
        self._linear.argtypes = (c_void_p, c_void_p, *[c_int64] * 4, c_void_p, c_int64)
        self._linear.restype = None
        width, matrix, norm = library.vector_width(), weights.grouped.detach(), weights.norm
        groups, outputs, inputs = matrix.shape
        outputs //= 1 + weights.gated
        matrix = F.pad(matrix, (0, -inputs % STRIP)) if inputs % STRIP else matrix

        def in_panels(columns: Tensor) -> Tensor:
            """[groups, outputs, n] -> [groups, panels, 2, width, n]"""
            if not weights.gated:
                return F.pad(columns, (0, 0, 0, -outputs % (2 * width))).unflatten(1, (-1, 2, width))
            halves = F.pad(columns.unflatten(1, (2, -1)), (0, 0, 0, -outputs % width))
            return halves.unflatten(2, (-1, width)).transpose(1, 2)

        scales = None
        if int8:
            matrix, scales = quantize(matrix)
            panels = in_panels(matrix).unflatten(4, (-1, 2)).permute(0, 1, 4, 2, 3, 5)
        elif matrix.dtype == torch.bfloat16 or torch.equal(matrix.bfloat16().float(), matrix.float()):
            panels = in_panels(matrix.bfloat16()).permute(0, 1, 4, 3, 2)  # the same values in half the bytes
        else:
            panels = in_panels(matrix.float()).permute(0, 1, 4, 2, 3)
        by_column = [
            None if part is None else in_panels(part.view(groups, -1, 1)) for part in (scales, weights.bias)
        ]
        vectors = [*by_column, norm and norm.weight, norm and norm.bias]
        self._tensors = [
            panels.clone(memory_format=torch.contiguous_format),
            *(
                None if part is None else part.detach().float().clone(memory_format=torch.contiguous_format)
                for part in vectors
            ),
        ]
        self._matrix = _Matrix(
            *(None if tensor is None else tensor.data_ptr() for tensor in self._tensors),
            norm.eps if norm else 0,
            *(panels.element_size(), groups, inputs, outputs, weights.gated),
        )
        self._address = ctypes.addressof(self._matrix)
        self._inputs, self._outputs = groups * inputs, groups * outputs
        self.weight_bytes, self.products = panels.nbytes, matrix.numel()

    def __call__(self, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        shape, strides = x.shape, x.stride()
        assert shape[-1] == self._inputs and (strides[-1] == 1 or shape[-1] == 1)
        rows = (
            (shape[0], 1, strides[0], 0) if len(shape) == 2 else (shape[0], shape[1], strides[0], strides[1])
        )
        out = x.new_empty((rows[0] * rows[1], self._outputs)) if add_to is None else add_to
        self._linear(self._address, x.data_ptr(), *rows, out.data_ptr(), add_to is not None)
        return out
