"""Runs a stage of the tick on some slots: eagerly, or by replaying graphs of fixed shape."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

Replay = Callable[[], object]
Capture = Callable[[Callable[[], None]], Replay]

# Not cuDNN, which builds a plan for each new shape, and a tick has dozens.
ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def bucket_widths(slots: int) -> list[int]:
    """Padding wastes at most a third of the rows, past the small widths at which rows cost nothing."""
    widths = [1, 2, 4, 8] + [factor << shift for shift in range(3, slots.bit_length()) for factor in (2, 3)]
    return [width for width in widths if width < slots] + [slots]


class Stage:
    """Calls `function(rows, size)`. `rows` holds slot numbers, and `size` bounds a second dimension, such as
    the cache pages to read; a larger bound must give the same result.

    The function keeps all its state and results in tensors that it writes in place, and never reads a value
    back to the host. Slot number `slots` is the scratch slot, which padding rows use.
    """

    def __init__(
        self, function: Callable[[Tensor, int], None], sizes: list[int], slots: int, device: torch.device
    ) -> None:
        self._function = sdpa_kernel(ATTENTION_BACKENDS)(function)
        self._sizes = sizes
        self._scratch = slots
        self._widths = bucket_widths(slots)
        self._rows = torch.full((slots,), self._scratch, device=device)
        self._graphs: dict[tuple[int, int], Replay] = {}

    def warm_up(self, capture: Capture | None) -> None:
        """Run on the scratch slot. With `capture`, record a graph for each width and size."""
        self._graphs = {}
        self._rows.fill_(self._scratch)
        # On a GPU at full width, so that a lack of memory shows now and not under load.
        self._function(self._rows if self._rows.is_cuda else self._rows[:1], self._sizes[-1])
        if capture is not None:
            # Largest first, so that the smaller graphs fit in the memory that it leaves.
            self._graphs = {
                (width, size): capture(partial(self._function, self._rows[:width], size))
                for width in reversed(self._widths)
                for size in reversed(self._sizes)
            }

    def run(self, slots: list[int], size: int) -> None:
        width = _round_up(len(slots), self._widths) if self._graphs else len(slots)
        rows = self._rows[:width]
        rows.copy_(torch.tensor(slots + [self._scratch] * (width - len(slots))), non_blocking=True)
        if self._graphs:
            self._graphs[width, _round_up(size, self._sizes)]()
        else:
            self._function(rows, size)


def _round_up(value: int, buckets: list[int]) -> int:
    return buckets[bisect_left(buckets, value)]


class CudaCapture:
    """Records CUDA graphs into one memory pool. No tensor made in a graph outlives it, so they can share."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream(device)

    def __call__(self, function: Callable[[], None]) -> Replay:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self._device):
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                function()  # Libraries choose kernels and workspaces on first use, which a capture forbids.
                with torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
                    function()
        return graph.replay
