"""Runs a stage of the tick on some slots: eagerly, or by replaying graphs of fixed shape."""

import gc
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from .transfer import write

Replay = Callable[[], object]
Capture = Callable[[Callable[[], None]], Replay]

# Not cuDNN, which builds a plan for each new shape, and a tick has dozens.
ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def bucket_widths(rows: int) -> list[int]:
    """Padding wastes at most a third of the rows, past the small widths at which rows cost nothing."""
    widths = [1, 2, 4, 8] + [factor << shift for shift in range(3, rows.bit_length()) for factor in (2, 3)]
    return [width for width in widths if width < rows] + [rows]


class Stage:
    """Calls `function(rows, size)`. `rows` holds slot numbers, and `size` bounds a second dimension, such as
    the cache pages to read; a larger bound must give the same result.

    The function keeps all its state and results in tensors that it writes in place, and never reads a value
    back to the host. Slot number `slots` is the scratch slot, which padding rows use.
    """

    def __init__(
        self, function: Callable[[Tensor, int], None], slots: int, rows: int, device: torch.device
    ) -> None:
        self.replaying = False
        self._function = function
        self._sizes: list[int] = []
        self._scratch = slots
        self._widths = bucket_widths(rows)
        self._rows = torch.full((rows,), self._scratch, device=device)
        self._graphs: dict[tuple[int, int], Replay] = {}

    def drop_graphs(self) -> None:
        self._graphs, self.replaying = {}, False

    def warm_up(self, sizes: list[int], capture: Capture | None) -> None:
        """Run on the scratch slot. With `capture`, record a graph for each width and size."""
        self.drop_graphs()
        self._sizes = sizes
        self._rows.fill_(self._scratch)
        # On a GPU at full width, so that a lack of memory shows now and not under load.
        self._call(len(self._rows) if self._rows.is_cuda else 1, sizes[-1])
        if capture is not None:
            # Largest first, so that the smaller graphs fit in the memory that it leaves.
            self._graphs = {
                (width, size): capture(partial(self._call, width, size))
                for width in reversed(self._widths)
                for size in reversed(sizes)
            }
            self.replaying = True

    def run(self, slots: list[int], size: int) -> None:
        width = _round_up(len(slots), self._widths) if self.replaying else len(slots)
        write(self._rows[:width], slots + [self._scratch] * (width - len(slots)))
        if self.replaying:
            self._graphs[width, _round_up(size, self._sizes)]()
        else:
            self._call(width, size)

    def _call(self, width: int, size: int) -> None:
        with running_on(self._rows):
            self._function(self._rows[:width], size)


@contextmanager
def running_on(tensor: Tensor) -> Iterator[None]:
    # Triton launches on the current GPU, wherever its tensors are.
    with sdpa_kernel(ATTENTION_BACKENDS), torch.cuda.device_of(tensor):
        yield


def _round_up(value: int, buckets: list[int]) -> int:
    return buckets[bisect_left(buckets, value)]


class CudaCapture:
    """Records CUDA graphs into one memory pool. No tensor made in a graph outlives it, so they can share."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream(device)

    def start_afresh(self) -> None:
        """Call once all its graphs are dropped. They must go together: on newer torch, destroying one frees
        the cuBLAS workspace that the others recorded on its stream still use (pytorch#193402)."""
        gc.collect()
        torch.cuda.empty_cache()
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, function: Callable[[], None]) -> Replay:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self._device):
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                function()  # Libraries choose kernels and workspaces on first use, which a capture forbids.
                self._record(graph, function)
        return graph.replay

    def _record(self, graph: torch.cuda.CUDAGraph, function: Callable[[], None]) -> None:
        collecting = gc.isenabled()
        gc.disable()  # Freeing an earlier model's graphs would spoil the capture.
        try:
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                function()
        except Exception:
            # After a spoilt capture the allocator still thinks that it is recording, and frees nothing.
            with suppress(RuntimeError):
                torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), self._pool)
            self._pool = torch.cuda.graph_pool_handle()
            raise
        finally:
            if collecting:
                gc.enable()
