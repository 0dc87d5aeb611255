"""How a stream comes by a slot, and the queue in which it waits for one."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from ..voices.errors import RequestError


@dataclass(frozen=True)
class Admission:
    """A stream's first word waits for a slot, within these bounds."""

    reserve: bool = False  # Set a slot aside at once, or refuse.
    background: bool = False  # It takes a slot but no capacity, and queues behind live streams.
    max_wait: float | None = None
    max_ahead: int | None = None  # in the queue


class Queue:
    def __init__(self, fail: Callable[[int, RequestError], None], restart_wait: float) -> None:
        self._fail = fail
        self._restart_wait = restart_wait
        self._restarting = False
        self._lines: dict[bool, OrderedDict[int, Admission]] = {False: OrderedDict(), True: OrderedDict()}
        self._timers: dict[int, asyncio.TimerHandle] = {}

    def __len__(self) -> int:
        return sum(map(len, self._lines.values()))

    def __contains__(self, id: int) -> bool:
        return any(id in line for line in self._lines.values())

    @property
    def live(self) -> int:
        return len(self._lines[False])

    def first(self, background: bool) -> int | None:
        return next(iter(self._lines[background]), None)

    def add(self, id: int, admission: Admission, in_front: bool = False) -> None:
        ahead = len(self) if admission.background else self.live
        if not in_front and admission.max_ahead is not None and ahead >= admission.max_ahead:
            self._fail(id, RequestError("no free channels, and the queue is full", "overloaded"))
            return
        line = self._lines[admission.background]
        line[id] = admission
        line.move_to_end(id, last=not in_front)
        self._start_timer(id, admission)

    def remove(self, id: int) -> None:
        for line in self._lines.values():
            line.pop(id, None)
        self._stop_timer(id)

    def set_restarting(self, restarting: bool) -> None:
        """The wait for a worker has a limit of its own. After it, the usual wait starts anew."""
        if restarting != self._restarting:
            self._restarting = restarting
            for line in self._lines.values():
                for id, admission in line.items():
                    self._start_timer(id, admission)

    def _start_timer(self, id: int, admission: Admission) -> None:
        self._stop_timer(id)
        if self._restarting:
            wait = self._restart_wait
            error = RequestError(f"the engine has not come back in {wait:g} s", "engine_failed")
        elif (wait := admission.max_wait) is not None:
            error = RequestError(f"no free channels for {wait:g} s", "overloaded")
        else:
            return
        self._timers[id] = asyncio.get_running_loop().call_later(wait, self._fail, id, error)

    def _stop_timer(self, id: int) -> None:
        if timer := self._timers.pop(id, None):
            timer.cancel()
