"""Limits the streams in slots, of all models together, to as many as the gateway's event loop keeps up with.

The measure is lag: how late a timer runs. Every frame waits about as long for its turn, whether the cause is
the gateway's own work or a worker on the same core. A share of the CPU would not do, since a model that runs
ahead of real time fills whatever is spare.
"""

import asyncio
import math
from collections.abc import Callable
from time import monotonic, thread_time

PROBE_SECONDS = 0.02
MAX_LAG_SECONDS = 0.02  # A frame takes a few turns to leave, against a listener's buffer of 80 ms.
NEWEST_WEIGHT = 0.2  # of a probe in the averages
LONGEST_COUNTED = 4 * MAX_LAG_SECONDS  # One stall, such as a slow import, is not a load.
# With less of a core than this, the lag comes from other programs, and refusing streams would not cure it.
MIN_BUSY_SHARE = 0.3
FEWEST_STREAMS = 16  # The limit never falls below this.
SHRINK, GROW = 0.97, 1.02  # at each probe


class GatewayLoad:
    def __init__(self, overload: bool) -> None:
        self.running = 0  # streams in slots
        self.lag = 0.0  # in seconds, averaged over the latest probes
        self.on_room: list[Callable[[], None]] = []  # are called when `has_room` may have come true
        self._overload = overload
        self._limit = math.inf
        self._busy_share = 0.0
        self._is_probing = False

    @property
    def has_room(self) -> bool:
        return self._overload or self.running < self._limit

    def add(self) -> None:
        self.running += 1
        if not self._is_probing:
            self._schedule_probe()

    def remove(self) -> None:
        self.running -= 1

    def record(self, lag: float, busy_share: float) -> None:
        """The limit falls while the loop is behind, and otherwise rises until it is out of the way."""
        self.lag += NEWEST_WEIGHT * (min(lag, LONGEST_COUNTED) - self.lag)
        self._busy_share += NEWEST_WEIGHT * (busy_share - self._busy_share)
        if self.lag > MAX_LAG_SECONDS and self._busy_share > MIN_BUSY_SHARE:
            self._limit = max(FEWEST_STREAMS, SHRINK * min(self._limit, self.running))
        elif self._limit < math.inf:
            self._limit = GROW * self._limit if self._limit < 4 * self.running else math.inf
            for on_room in self.on_room:
                on_room()

    def _schedule_probe(self) -> None:
        self._is_probing = True
        asyncio.get_running_loop().call_later(PROBE_SECONDS, self._probe, monotonic(), thread_time())

    def _probe(self, since: float, cpu_since: float) -> None:
        elapsed = monotonic() - since
        self.record(
            max(0, elapsed - PROBE_SECONDS), (thread_time() - cpu_since) / max(elapsed, PROBE_SECONDS)
        )
        if self.running or self._limit < math.inf:
            self._schedule_probe()
        else:
            self._is_probing, self.lag = False, 0.0
