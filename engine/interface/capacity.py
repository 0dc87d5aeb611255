"""The engine's estimate of the live streams that can play at once, as the gateway admits by it."""

import math
from bisect import bisect_left
from collections.abc import Collection
from typing import NamedTuple

BUSY_SHARE = 0.85  # Live streams may take this share of the time. The rest absorbs starts and jitter.
# A listener that has this much audio buffered gives way to starting streams and to background work.
COMFORTABLE_SECONDS = 1.0
SPEEDS = (1, 1.25, 1.5, 1.75, 2)  # The last is the most that a live stream may ask for.


class Capacity(NamedTuple):
    """A load is a sum of the speeds at which streams are played.

    A stream gets one frame in a tick, so the fastest sets how often ticks must come. More of the time then
    goes on what every tick costs, and less is left for the load.
    """

    room: int  # streams that the slots and the memory hold
    # The greatest load for each of SPEEDS, when that is the fastest stream's speed.
    loads: tuple[float, ...] = (math.inf,) * len(SPEEDS)

    @property
    def streams(self) -> int:
        """How many streams can play at once at speed 1."""
        return max(1, int(min(self.room, self.loads[0])))

    def admits(self, speed: float, playing: Collection[float]) -> bool:
        """A stream that would be alone is never turned away, since that would help nobody."""
        if not playing:
            return True
        most = self.loads[bisect_left(SPEEDS, max(speed, max(playing)))]
        return len(playing) < self.room and math.fsum(playing) + speed <= most
