"""Keeps one worker running on one device, and counts the streams that it has."""

import asyncio
import logging
import math
from time import monotonic
from typing import Protocol

import numpy as np

from ..engine.logs import fields
from ..engine.messages import Command, Load, Report
from ..engine.slots import ModelInfo
from ..voices.errors import SetupError, VoxtickError, first_line
from .engine_process import EngineProcess, start_engine
from .settings import Settings

logger = logging.getLogger(__name__)

FIRST_DELAY_SECONDS, LONGEST_DELAY_SECONDS = 0.25, 30.0
STEADY_SECONDS = 60.0  # After serving for this long, a worker's failure counts as the first.


class Listener(Protocol):
    name: str

    def on_up(self) -> None: ...

    def on_report(self, worker: "Supervisor", report: Report, frames: list[np.ndarray]) -> None: ...

    def on_down(self, worker: "Supervisor", cause: str) -> None: ...


class Supervisor:
    def __init__(self, request: Load, settings: Settings) -> None:
        self.request = request
        self.first_load: asyncio.Future[ModelInfo] = asyncio.get_running_loop().create_future()
        self.engine: EngineProcess | None = None  # while it serves
        self.pid: int | None = None  # also while it loads
        self.restarts = 0
        self.slots = 0
        self.running: set[int] = set()
        self.live: set[int] = set()  # of those that are running
        self._settings = settings
        self._estimate = 0
        self._up_since = math.inf

    @property
    def capacity(self) -> int:
        """The most live streams that may run at once."""
        return self.slots if self._settings.overload else min(self._estimate, self.slots)

    @property
    def load(self) -> tuple[float, float]:
        return len(self.live) / self.capacity, len(self.running) / self.slots

    def has_room(self, background: bool) -> bool:
        return len(self.running) < self.slots and (background or len(self.live) < self.capacity)

    def send(self, *commands: Command) -> None:
        if self.engine:
            self.engine.send(*commands)

    async def run(self, listener: Listener) -> None:
        """Until it is cancelled, unless the first load fails: trying that again would hide a mistake."""
        delay = 0.0
        while True:
            self._up_since = math.inf
            cause = await self._serve(listener)
            if not self.first_load.done():
                self.first_load.set_exception(SetupError(cause))
                return
            was_steady = monotonic() - self._up_since > STEADY_SECONDS
            delay = min(2 * delay, LONGEST_DELAY_SECONDS) if delay and not was_steady else FIRST_DELAY_SECONDS
            about = {"model": listener.name, "device": self.request.config.device}
            logger.error("worker stopped", extra=fields(**about, cause=cause, restart_in_s=delay))
            await asyncio.sleep(delay)
            self.restarts += 1

    async def _serve(self, listener: Listener) -> str:
        """Returns why the worker stopped."""
        try:
            async with start_engine(self.request, self._settings.tick_timeout) as engine:
                self.pid = engine.pid
                self._accept(engine, await self._loaded(engine), listener.name)
                try:
                    listener.on_up()
                    while True:
                        report, frames = await engine.next_report()
                        self._estimate = report.capacity or self._estimate
                        listener.on_report(self, report, frames)
                except BaseException as error:
                    # Before the process is waited for, which a stuck driver can make long.
                    self.engine, self.slots = None, 0
                    known = isinstance(error, VoxtickError)
                    listener.on_down(self, str(error) if known else "the engine was stopped")
                    raise
        except VoxtickError as error:
            return str(error)
        except Exception as error:  # such as a lack of files or memory
            logger.exception("cannot run a worker")
            return first_line(error)
        finally:
            self.pid = None

    async def _loaded(self, engine: EngineProcess) -> ModelInfo:
        """A loading worker shows life even if it waits for ever on a driver or a mount."""
        try:
            return await asyncio.wait_for(engine.loaded(), self._settings.load_timeout)
        except TimeoutError:
            limit = self._settings.load_timeout
            raise SetupError(f"the model did not load in {limit:g} s: see --load-timeout") from None

    def _accept(self, engine: EngineProcess, info: ModelInfo, name: str) -> None:
        if not self.first_load.done():
            self.first_load.set_result(info)
        elif info.voices != self.first_load.result().voices:
            raise SetupError("the model's files have changed, and its voices no longer fit: load it again")
        elif info.codes != self.first_load.result().codes:
            raise SetupError("the codec's file has changed, and its codes no longer fit: load it again")
        else:
            logger.warning("worker is back", extra=fields(model=name, device=info.device, pid=engine.pid))
        self.engine, self._up_since = engine, monotonic()
        self.slots = self._estimate = info.slots
