"""Runs a gateway on an event loop of its own, so that it does not matter whether the caller has one."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, TypeVar

import uvloop

from ..common.errors import VoxtickError
from ..gateway.session.gateway import Gateway

Result = TypeVar("Result")
Work = Callable[[], Coroutine[Any, Any, Result]]
CLOSED = "this synthesizer has been closed, or was loaded by another process"


class GatewayThread:
    """On Linux the workers die with this thread, so not even a killed program leaves one behind."""

    def __init__(self) -> None:
        """`stop` must follow."""
        self._loop, self._stopping = uvloop.new_event_loop(), asyncio.Event()
        self._gateway: Gateway | None = None
        self._loading: asyncio.Task[Gateway] | None = None
        self._is_open = True
        self._lock = threading.RLock()  # The garbage collector may call `stop` from anywhere.
        # Python would wait for any other kind of thread before it ran the finalizer that stops this one.
        self._thread = threading.Thread(target=self._run, name="voxtick", daemon=True)
        self._thread.start()

    def start(self, make_gateway: Callable[[], Gateway]) -> Gateway:
        async def load() -> Gateway:
            self._loading, self._gateway = asyncio.current_task(), make_gateway()
            await self._gateway.load_first_models()
            return self._gateway

        return self.call(load)

    def submit(self, work: Work[Result]) -> Future[Result]:
        if self._thread.is_alive():  # After a fork it is not, and the lock may be held for good.
            with self._lock:
                if self._is_open:
                    return asyncio.run_coroutine_threadsafe(work(), self._loop)
        raise VoxtickError(CLOSED)

    def call(self, work: Work[Result]) -> Result:
        return result_of(self.submit(work))

    def stop(self) -> None:
        """Returns once every process has ended."""
        if not self._thread.is_alive():
            return
        with self._lock:
            if self._is_open:
                self._is_open = False
                self._loop.call_soon_threadsafe(self._stopping.set)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        # At its end, a runner cancels the tasks that are left, and so wakes all who wait for one.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._wait_and_close())

    async def _wait_and_close(self) -> None:
        await self._stopping.wait()
        if self._gateway and self._loading:
            await asyncio.wait([self._loading])  # One that was interrupted is still ending its worker.
            await self._gateway.models.close()


def result_of(future: Future[Result]) -> Result:
    try:
        with suppress(CancelledError):
            return future.result()
        raise VoxtickError(CLOSED)
    finally:
        future.cancel()  # if the wait was interrupted
