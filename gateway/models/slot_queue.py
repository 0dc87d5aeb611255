"""The streams that wait for a slot: the live ones in one line, and the background ones in another.

Callers take turns. A stream's rank is the number of slots that its caller would hold by the time that it
starts, so one socket's hundredth stream does not keep out another's first.
"""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from time import monotonic

from ...common.errors import RequestError
from ..streams.caller import Caller
from .open_stream import OpenStream


class SlotQueue:
    def __init__(self, restart_wait: float, holdings: Counter[Caller]) -> None:
        """`holdings` has the slots of each caller, and is kept up to date."""
        self._restart_wait, self._holdings = restart_wait, holdings
        self._is_restarting = False
        # Each stream has the time at which it joined.
        self._lines: dict[bool, OrderedDict[OpenStream, float]] = {False: OrderedDict(), True: OrderedDict()}

    def __len__(self) -> int:
        return len(self._lines[False]) + len(self._lines[True])

    def __iter__(self) -> Iterator[OpenStream]:
        return chain(*self._lines.values())

    def __contains__(self, stream: OpenStream) -> bool:
        return stream in self._lines[stream.admission.background]

    @property
    def live(self) -> int:
        """Those that wait for the engine. One that waits for a converter is in nobody else's way."""
        return sum(stream.conversion.has_room for stream in self._lines[False])

    def line(self, background: bool) -> dict[OpenStream, int]:
        """In the order in which they are to start, each with its rank."""
        earlier: Counter[Caller] = Counter()
        ranks: list[tuple[OpenStream, int]] = []
        for stream in self._lines[background]:
            ranks.append((stream, self._holdings[stream.caller] + earlier[stream.caller]))
            earlier[stream.caller] += 1
        return dict(sorted(ranks, key=itemgetter(1)))

    def joined_at(self, stream: OpenStream) -> float:
        return self._lines[stream.admission.background][stream]

    def ahead_of(self, caller: Caller | None, background: bool = False, has_converter: bool = True) -> int:
        """The streams that would start before a new one of this caller, or of one that has none yet."""
        ranks = self.line(background)
        own = self._holdings[caller] + sum(stream.caller is caller for stream in ranks) if caller else 0
        ahead = sum(
            rank <= own and (stream.conversion.has_room or not has_converter)
            for stream, rank in ranks.items()
        )
        return ahead + (self.live if background else 0)

    def add(self, stream: OpenStream, in_front: bool = False) -> None:
        """If the queue is too long for it, the stream fails."""
        most, background = stream.admission.max_ahead, stream.admission.background
        if (
            not in_front
            and most is not None
            and len(self) >= most  # which is quicker to tell
            and self.ahead_of(stream.caller, background, stream.conversion.has_room) >= most
        ):
            stream.fail(RequestError("no free channels, and the queue is full", "overloaded"))
            return
        line = self._lines[background]
        line[stream] = monotonic()
        line.move_to_end(stream, last=not in_front)
        self._start_timer(stream)

    def remove(self, stream: OpenStream) -> None:
        self._lines[stream.admission.background].pop(stream, None)
        _stop_timer(stream)

    def set_restarting(self, is_restarting: bool) -> None:
        """The wait for a worker has a limit of its own. After it, the usual wait starts anew."""
        if is_restarting != self._is_restarting:
            self._is_restarting = is_restarting
            for line in self._lines.values():
                for stream in line:
                    self._start_timer(stream)

    def _start_timer(self, stream: OpenStream) -> None:
        """A stream that has given way was admitted long ago, and is not refused in mid-turn."""
        _stop_timer(stream)
        if self._is_restarting:
            wait = self._restart_wait
            error = RequestError(f"the engine has not come back in {wait:g} s", "engine_failed")
        elif (wait := stream.admission.max_wait) is not None and not stream.gives_way:
            error = RequestError(f"no free channels for {wait:g} s", "overloaded")
        else:
            return
        stream.queue_timer = asyncio.get_running_loop().call_later(wait, stream.fail, error)


def _stop_timer(stream: OpenStream) -> None:
    if stream.queue_timer:
        stream.queue_timer.cancel()
        stream.queue_timer = None
