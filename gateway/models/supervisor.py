"""Keeps one worker running on one device, and counts the streams that it has."""

import asyncio
import logging
import math
from time import monotonic
from typing import Protocol

from ...common.errors import SetupError, VoxtickError, first_line
from ...common.logs import fields
from ...engine.interface.capacity import Capacity
from ...engine.interface.messages import Command, Load, Report
from ...engine.interface.slots import ModelInfo
from ..audio.tick_audio import TickAudio
from ..settings import Settings
from .engine_process import EngineProcess, start_engine

logger = logging.getLogger(__name__)

FIRST_DELAY_SECONDS, LONGEST_DELAY_SECONDS = 0.25, 30.0
STEADY_SECONDS = 60.0  # After serving for this long, a worker's failure counts as the first.


class WorkerEvents(Protocol):
    """The model that a worker serves."""

    name: str

    def on_up(self) -> None: ...

    def on_report(self, worker: "Supervisor", report: Report, audio: TickAudio) -> None: ...

    def on_down(self, worker: "Supervisor", cause: str) -> None: ...


class Supervisor:
    def __init__(self, request: Load, settings: Settings) -> None:
        self.request = request
        self.first_load: asyncio.Future[ModelInfo] = asyncio.get_running_loop().create_future()
        self.engine: EngineProcess | None = None  # while it serves
        self.pid: int | None = None  # also while it loads
        self.restarts = 0
        self.info: ModelInfo | None = None  # while it serves. A replacement may run in another way.
        self.running: set[int] = set()
        self.live: dict[int, float] = {}  # the speeds of those that are running and have a listener
        self._settings = settings
        self._estimate = Capacity(0)
        self._up_since = math.inf

    @property
    def slots(self) -> int:
        return self.info.slots if self.info else 0

    @property
    def capacity(self) -> int:
        """The most live streams that may run at once, at speed 1."""
        return self.slots if self._settings.overload else min(self._estimate.streams, self.slots)

    @property
    def load(self) -> tuple[float, float]:
        return sum(self.live.values()) / self.capacity, len(self.running) / self.slots

    def has_room(self, background: bool, speed: float) -> bool:
        if len(self.running) >= self.slots:
            return False
        return background or self._settings.overload or self._estimate.admits(speed, self.live.values())

    def send(self, *commands: Command) -> None:
        if self.engine:
            self.engine.send(*commands)

    async def run(self, model: WorkerEvents) -> None:
        """Until it is cancelled, unless the first load fails: trying that again would hide a mistake."""
        delay = 0.0
        while True:
            self._up_since = math.inf
            cause = await self._serve(model)
            if not self.first_load.done():
                self.first_load.set_exception(SetupError(cause))
                return
            was_steady = monotonic() - self._up_since > STEADY_SECONDS
            delay = min(2 * delay, LONGEST_DELAY_SECONDS) if delay and not was_steady else FIRST_DELAY_SECONDS
            about = {"model": model.name, "device": self.request.config.device}
            logger.error("worker stopped", extra=fields(**about, cause=cause, restart_in_s=delay))
            await asyncio.sleep(delay)
            self.restarts += 1

    async def _serve(self, model: WorkerEvents) -> str:
        """Returns why the worker stopped."""
        try:
            async with start_engine(self.request, self._settings.tick_timeout) as engine:
                self.pid = engine.pid
                self._accept(engine, await self._loaded(engine), model.name)
                try:
                    model.on_up()
                    while True:
                        report, audio = await engine.next_report()
                        self._estimate = report.capacity or self._estimate
                        model.on_report(self, report, audio)
                except BaseException as error:
                    # Before the process is waited for, which a stuck driver can make long.
                    self.engine = self.info = None
                    known = isinstance(error, VoxtickError)
                    model.on_down(self, str(error) if known else "the engine was stopped")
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
        self.engine, self.info, self._up_since = engine, info, monotonic()
        self._estimate = Capacity(info.slots)
