"""Runs each stream's converter where it belongs: a quick one in place, a slow one in a pool of processes.

Threads would not do. PyAV lets go of the GIL some forty times in a frame of Opus, and has to win it back from
the event loop each time.
"""

import asyncio
import itertools
import os
import sys
from collections import Counter
from collections.abc import Callable
from time import monotonic
from typing import Protocol

from ...engine.interface.capacity import BUSY_SHARE
from ...engine.interface.slots import SAMPLE_RATE
from .converter import Converted, Converter, Frames
from .costs import Costs, Spent
from .format import AudioFormat
from .process import ConversionProcess

MAX_PROCESSES = 16  # and one for each core
STREAMS_PER_PROCESS = 4  # Past this, another starts if it may.
REVIEW_SECONDS = 0.02  # between looks at what new costs mean for the processes' loads


class Conversion(Protocol):
    """One stream's converter, wherever it runs. One that runs in place needs no room."""

    takes_s16le: bool = False  # Its frames may be given as 16-bit PCM.
    on_room: Callable[[], None] | None = None  # is called when `has_room` may have come true

    @property
    def has_room(self) -> bool:
        return True

    def claim(self) -> None:
        """Audio is about to come, at the pace of a listener."""

    def release(self) -> None:
        """No more comes before the next claim."""

    def close(self) -> None: ...

    async def begin(self) -> bytes: ...

    async def convert(self, frames: Frames, due: float) -> Converted:
        """`due` is the monotonic time at which the listener needs the first of them."""
        ...

    async def finish(self) -> bytes: ...


class _InPlace(Conversion):
    def __init__(self, converter: Converter) -> None:
        self._converter, self.takes_s16le = converter, converter.takes_s16le

    def close(self) -> None:
        self._converter.close()

    async def begin(self) -> bytes:
        return self._converter.begin()

    async def convert(self, frames: Frames, due: float) -> Converted:
        return self._converter.convert_all(frames)

    async def finish(self) -> bytes:
        return self._converter.finish()


class _Pooled(Conversion):
    """It takes a process only once it needs one, so it can wait for whichever has room first."""

    def __init__(
        self, pool: "ConversionPool", id: int, format: AudioFormat, source_rate: int, background: bool
    ) -> None:
        self.kind = format.kind
        self._pool, self._id, self._background = pool, id, background
        self._opening = format, source_rate, background
        self._process: ConversionProcess | None = None
        self._has_claim = False

    @property
    def has_room(self) -> bool:
        return self._background or self._has_claim or self._pool.has_room(self._process)

    def claim(self) -> None:
        if not (self._background or self._has_claim):
            self._has_claim = True
            self._take_process().claims[self.kind] += 1
            self._pool.review()

    def release(self) -> None:
        if self._has_claim:
            self._has_claim = False
            self._take_process().claims -= Counter([self.kind])
            self._pool.review()

    def close(self) -> None:
        del self._pool.conversions[self._id]
        self.release()
        if self._process:
            self._process.streams -= 1
            self._process.close(self._id)

    async def begin(self) -> bytes:
        return await self._take_process().ask(self._id, "begin")

    async def convert(self, frames: Frames, due: float) -> Converted:
        return await self._take_process().ask(self._id, "convert", frames, due)

    async def finish(self) -> bytes:
        return await self._take_process().ask(self._id, "finish")

    def _take_process(self) -> ConversionProcess:
        if self._process is None:
            self._process = self._pool.choose()
            self._process.streams += 1
            self._process.tell(self._id, "open", self._opening)
        return self._process


class ConversionPool:
    """Its processes last as long as the event loop. Each takes live streams while it has time for them."""

    def __init__(self, patience: float, overload: bool = False) -> None:
        """A process that owes a reply for `patience` seconds is taken to have hung."""
        self._patience, self._overload = patience, overload
        cores = (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()) or 1
        self._most = min(cores, MAX_PROCESSES)
        # A core is left to the gateway and the engine, or half if there is only one.
        self._costs = Costs(least_stretch=max(1, self._most / max(cores - 1, 0.5)))
        self._processes: list[ConversionProcess] = []
        self.conversions: dict[int, _Pooled] = {}
        self._ids = itertools.count()
        self._reviewed_at = 0.0

    @property
    def load(self) -> float:
        """At 1, it takes no more live streams."""
        return sum(process.load for process in self._processes) / (BUSY_SHARE * self._most)

    def has_room(self, process: ConversionProcess | None) -> bool:
        """In this process, or else in any. A newcomer's own cost is left out, so cheap ones keep in line."""
        if process:
            return self._overload or process.has_stopped or process.load < BUSY_SHARE
        return len(self._processes) < self._most or any(map(self.has_room, self._processes))

    def grow_if_busy(self) -> None:
        """Ahead of need, since a process takes half a second to start."""
        self._processes = [process for process in self._processes if not process.has_stopped]
        is_busy = all(
            process.streams >= STREAMS_PER_PROCESS or not self.has_room(process)
            for process in self._processes
        )
        if is_busy and len(self._processes) < self._most:
            self._processes.append(ConversionProcess(self._patience, self._on_spent))

    def choose(self) -> ConversionProcess:
        def rank(process: ConversionProcess) -> tuple[bool, bool, int]:
            return not self.has_room(process), not process.is_ready, process.streams

        self.grow_if_busy()
        return min(self._processes, key=rank)

    def review(self) -> None:
        """Work out each process's load anew, and tell those who may be waiting for one."""
        self._reviewed_at, has_eased = monotonic(), False
        for process in self._processes:
            was_full = process.load >= BUSY_SHARE
            process.load = self._costs.load(process.claims)
            has_eased |= was_full and process.load < BUSY_SHARE
        if has_eased and not self._overload:
            asyncio.get_running_loop().call_soon(self._announce_room)

    def open(
        self, format: AudioFormat, source_rate: int = SAMPLE_RATE, background: bool = False
    ) -> Conversion:
        """The result must be closed."""
        if not format.is_slow:
            return _InPlace(Converter(format, source_rate))
        id = next(self._ids)
        self.conversions[id] = _Pooled(self, id, format, source_rate, background)
        return self.conversions[id]

    def _announce_room(self) -> None:
        for on_room in dict.fromkeys(conversion.on_room for conversion in self.conversions.values()):
            if on_room:
                on_room()

    def _on_spent(self, id: int, spent: Spent) -> None:
        now = monotonic()
        if conversion := self.conversions.get(id):
            self._costs.record(conversion.kind, spent, now)
        if now - self._reviewed_at >= REVIEW_SECONDS:
            self.review()
