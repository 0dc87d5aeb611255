"""Shares a device's free memory among slots, a tick's rows and the cache."""

from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from ...common.errors import SetupError
from ..interface.config import Config
from ..interface.slots import MAX_SLOTS

DEFAULT_MAX_ROWS = 512  # Past this, a row costs a GPU hardly less, and a longer tick only delays starts.
USABLE_SHARE = 0.9  # The rest is for graphs, saved prefixes and the voice encoder.
RING_SHARE = 0.5  # A stream is expected to claim this share of a full ring.


@dataclass(frozen=True)
class MemoryNeeds:
    """In bytes."""

    ring: int  # one stream's cache at full length
    slot: int  # its other state
    row: int  # working memory in a tick


@dataclass(frozen=True)
class MemoryPlan:
    slots: int
    rows: int
    cache_bytes: int


def plan_memory(slots: int | None, config: Config, needs: MemoryNeeds, free: int) -> MemoryPlan:
    def plan(slots: int) -> MemoryPlan:
        rows = min(slots, config.max_rows or DEFAULT_MAX_ROWS)
        left = int(free * USABLE_SHARE) - slots * needs.slot - rows * needs.row
        return MemoryPlan(slots, rows, min(left, (config.cache_mb or left) * 2**20))

    def is_too_many(slots: int) -> bool:
        return plan(slots).cache_bytes < slots * needs.ring * RING_SHARE

    if config.cache_mb and config.cache_mb * 2**20 < needs.ring:
        raise SetupError(f"cache_mb is {config.cache_mb}, but one stream may need {-(-needs.ring // 2**20)}")
    chosen = plan(slots or max(1, bisect_right(range(1, MAX_SLOTS + 1), False, key=is_too_many)))
    if chosen.cache_bytes < needs.ring:
        raise SetupError(f"{config.device} has too little memory for {chosen.slots} slots: use fewer")
    return chosen


def free_bytes(device: torch.device) -> int:
    if device.type == "meta":  # Its tensors have shapes and no values.
        return 2**50
    if device.type == "cuda":
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # A container has a limit of its own, unless the file says "max".
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()) - _own_bytes())
    return free


def _own_bytes() -> int:
    """This process's memory, less its mapped files, since the system can drop those."""
    usage = psutil.Process().memory_info()
    return usage.rss - getattr(usage, "shared", 0)
