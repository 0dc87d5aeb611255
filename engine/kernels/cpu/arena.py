"""Memory for packed weights, in huge pages where the system grants them.

A tick reads a gigabyte or more, which in pages of 4 KB is a miss in the address cache every few dozen lines.
Most layers are smaller than a few huge pages, so they share blocks.
"""

import mmap
from contextlib import suppress

import torch
from torch import Tensor

BLOCK_BYTES = 2**28  # Only the part in use becomes resident.
LINE_BYTES = 64


class Arena:
    """A block is given back once the arena and all tensors in it are gone."""

    def __init__(self) -> None:
        self._free = torch.empty(0, dtype=torch.uint8)

    def keep(self, tensor: Tensor) -> Tensor:
        """A contiguous copy."""
        size = tensor.nbytes + -tensor.nbytes % LINE_BYTES
        if size > len(self._free):
            self._free = _block(max(size, BLOCK_BYTES))
        room, self._free = self._free[: tensor.nbytes], self._free[size:]
        return room.view(tensor.dtype).view(tensor.shape).copy_(tensor)


def _block(size: int) -> Tensor:
    try:
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise torch.OutOfMemoryError(str(error)) from error
    with suppress(AttributeError, OSError):  # Only Linux has them, and not in every build.
        memory.madvise(mmap.MADV_HUGEPAGE)
    with torch.inference_mode(False):  # so that layers can be added both in that mode and out of it
        return torch.frombuffer(memory, dtype=torch.uint8)
