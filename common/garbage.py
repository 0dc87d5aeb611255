"""Keeps a long-running process small, and Python's garbage collector quick and prompt."""

import ctypes
import gc
import math
import mmap
import time
from contextlib import suppress
from pathlib import Path

# One wide tick makes more short-lived objects than Python's first threshold of 700. And with a thousand
# sockets open, a collection of the older generations stops every stream for a third of a second.
RARE_THRESHOLDS = (5000, 300, 1)

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # glibc's names for its settings
LARGEST_HEAP_BLOCK = 32 * 2**20  # the most that glibc allows
MOST_KEPT_BYTES = 2**30
RETURN_MEMORY_SECONDS = 15.0  # at most this often, since the work that follows pays for it in page faults


def freeze_startup_objects() -> None:
    """Call once start-up is over, so that full collections skip all that it made.

    They then take too little time to delay a frame, and they come sooner. That matters because each of PyAV's
    resamplers is a reference cycle that holds 100 KB, which the collector cannot see.
    """
    gc.collect()
    gc.freeze()
    gc.collect()  # The next one is due after a share of what survives this one.


def collect_rarely() -> None:
    """Only for a process whose usual work leaves no reference cycles behind, such as the gateway."""
    gc.set_threshold(*RARE_THRESHOLDS)


def break_cycles_of(owner: object) -> None:
    """Frees an object at once, if it is kept alive only by the lists and dictionaries that it holds.

    It is for objects that own much memory which the collector cannot see. They are useless afterwards.
    """
    for held in gc.get_referents(owner):
        if isinstance(held, list | dict):
            held.clear()


def share_one_heap() -> None:
    """Call it before any thread starts, or glibc gives each a heap of its own.

    What is freed in such a heap is of no use to other threads, and `return_freed_memory` misses its top.
    """
    _call_glibc("mallopt", M_ARENA_MAX, 1)


def keep_freed_memory() -> None:
    """Large blocks are reused without page faults. They stay resident until `return_freed_memory`."""
    _call_glibc("mallopt", M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK)
    _call_glibc("mallopt", M_TRIM_THRESHOLD, MOST_KEPT_BYTES)


def return_freed_memory() -> None:
    """glibc keeps what was freed between blocks that are still in use."""
    _call_glibc("malloc_trim", 0)


class FreedMemory:
    """For a loop that is often idle, and need not keep track of when it last returned memory."""

    def __init__(self) -> None:
        self._returned_at = -math.inf

    def return_if_due(self) -> None:
        if time.monotonic() - self._returned_at >= RETURN_MEMORY_SECONDS:
            return_freed_memory()
            self._returned_at = time.monotonic()


def _call_glibc(name: str, *arguments: int) -> None:
    if function := getattr(ctypes.CDLL(None), name, None):  # Other C libraries may lack it.
        function(*arguments)


def return_file_pages(address: int) -> None:
    """If `address` is in a mapped file, take all pages of that mapping out of the process's resident memory.

    They are read again when next used, so the caller must hold the mapping and must not have written to it.
    """
    with suppress(OSError):  # Only Linux lists its mappings here.
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, _, _, _, inode, *_ = line.split()
            start, end = (int(bound, 16) for bound in span.split(b"-"))
            if start <= address < end and int(inode):
                size = ctypes.c_size_t(end - start)
                ctypes.CDLL(None).madvise(ctypes.c_void_p(start), size, mmap.MADV_DONTNEED)
