"""The streams that wait for a slot: the live ones in one line, and the background ones in another."""

import asyncio
from collections import OrderedDict

from ...common.errors import RequestError
from .open_stream import OpenStream


class SlotQueue:
    def __init__(self, restart_wait: float) -> None:
        self._restart_wait = restart_wait
        self._is_restarting = False
        self._lines: dict[bool, OrderedDict[OpenStream, None]] = {False: OrderedDict(), True: OrderedDict()}

    def __len__(self) -> int:
        return len(self._lines[False]) + len(self._lines[True])

    def __contains__(self, stream: OpenStream) -> bool:
        return stream in self._lines[stream.admission.background]

    @property
    def live(self) -> int:
        """Those that wait for the engine. One that waits for a converter is in nobody else's way."""
        return sum(stream.conversion.has_room for stream in self._lines[False])

    def line(self, background: bool) -> list[OpenStream]:
        return list(self._lines[background])

    def add(self, stream: OpenStream, in_front: bool = False) -> None:
        """If the queue is too long for it, the stream fails."""
        most = stream.admission.max_ahead
        if not in_front and most is not None and self._ahead_of(stream) >= most:
            stream.fail(RequestError("no free channels, and the queue is full", "overloaded"))
            return
        line = self._lines[stream.admission.background]
        line[stream] = None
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

    def _ahead_of(self, stream: OpenStream) -> int:
        if not stream.conversion.has_room:
            return len(self._lines[False])
        return self.live + (len(self._lines[True]) if stream.admission.background else 0)

    def _start_timer(self, stream: OpenStream) -> None:
        _stop_timer(stream)
        if self._is_restarting:
            wait = self._restart_wait
            error = RequestError(f"the engine has not come back in {wait:g} s", "engine_failed")
        elif (wait := stream.admission.max_wait) is not None:
            error = RequestError(f"no free channels for {wait:g} s", "overloaded")
        else:
            return
        stream.queue_timer = asyncio.get_running_loop().call_later(wait, stream.fail, error)


def _stop_timer(stream: OpenStream) -> None:
    if stream.queue_timer:
        stream.queue_timer.cancel()
        stream.queue_timer = None
