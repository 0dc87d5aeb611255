"""A timer that is cheap to put off."""

import asyncio
from collections.abc import Callable
from time import monotonic


class Deadline:
    """Most deadlines move with every message and are never reached, so moving one only notes the time."""

    def __init__(self, on_reached: Callable[[], object]) -> None:
        self._on_reached: Callable[[], object] | None = on_reached
        self._due: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = 0.0

    @property
    def is_set(self) -> bool:
        return self._due is not None

    def set(self, seconds: float) -> None:
        self._due = due = monotonic() + seconds
        if self._timer is None or due < self._timer_due:
            self._start_timer(due)

    def clear(self) -> None:
        self._due = None

    def cancel(self) -> None:
        """For good. It drops the callback, whose owner would otherwise wait for the garbage collector."""
        if self._timer:
            self._timer.cancel()
        self._on_reached = self._timer = None

    def _start_timer(self, due: float) -> None:
        if self._timer:
            self._timer.cancel()
        if self._on_reached:
            self._timer_due = due
            self._timer = asyncio.get_running_loop().call_later(due - monotonic(), self._check)

    def _check(self) -> None:
        self._timer = None
        if self._due is not None and self._due > self._timer_due:
            self._start_timer(self._due)
        elif self._due is not None and self._on_reached:
            self._due = None
            self._on_reached()
