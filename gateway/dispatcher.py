"""Shares the engine's slots among streams, and routes each tick's results to them."""

import asyncio
import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from ..engine.messages import Close
from ..engine.slots import ModelInfo, Sampling
from ..voices.errors import RequestError
from .channel import Channel
from .engine_process import EngineProcess, EngineStopped
from .settings import MAX_SPARE_STREAMS, Settings
from .stream import Stream


class Dispatcher:
    def __init__(self, engine: EngineProcess, slots: int, settings: Settings) -> None:
        self.engine = engine
        self.slots = slots
        self.settings = settings
        self._info: ModelInfo | None = None
        self._ids = itertools.count()
        self._channels: dict[int, Channel] = {}
        # Each stream in one of the first two takes up a slot.
        self._reserved: dict[int, asyncio.TimerHandle] = {}
        self._running: set[int] = set()
        self._waiting: dict[int, None] = {}  # in order of arrival
        self._flush_timers: dict[int, asyncio.TimerHandle] = {}

    def ready_model(self) -> ModelInfo:
        if self._info is None:
            raise RequestError("the model is not ready", "overloaded")
        return self._info

    @property
    def used(self) -> int:
        return len(self._reserved) + len(self._running)

    @property
    def queued(self) -> int:
        return len(self._waiting)

    async def load(self) -> None:
        self._info = await self.engine.loaded()

    async def run(self) -> None:
        """Runs until the engine stops, then fails every stream and raises `EngineStopped`."""
        try:
            while True:
                await self._deliver_tick()
        except EngineStopped as error:
            self._info = None
            for channel in self._channels.values():
                channel.stream.fail(RequestError(str(error), "engine_failed"))
                channel.wake()
            raise

    @contextmanager
    def open(self, voice: str | None, sampling: Sampling, reserve: bool) -> Iterator[Channel]:
        """With `reserve`, set a slot aside or refuse. Otherwise the first word waits for one."""
        info = self.ready_model()
        if len(self._channels) >= self.slots + MAX_SPARE_STREAMS or (reserve and self.used >= self.slots):
            raise RequestError("no free channels", "overloaded")
        stream = Stream(next(self._ids), info.voice_named(voice), sampling, self.settings)
        channel = self._channels[stream.id] = Channel(stream, self._update)
        if reserve:
            loop = asyncio.get_running_loop()
            self._reserved[stream.id] = loop.call_later(self.settings.reserve_for, self._release, stream.id)
        try:
            yield channel
        finally:
            del self._channels[stream.id]
            self.engine.send(Close(stream.id))
            self._release(stream.id)

    async def _deliver_tick(self) -> None:
        report, frames = await self.engine.next_report()
        touched: dict[int, Channel] = {}

        def live(id: int) -> Stream | None:
            if id not in self._running:
                return None  # closed while the tick ran
            return touched.setdefault(id, self._channels[id]).stream

        for id, time in report.words:
            if stream := live(id):
                stream.on_word(time)
        for id, frame in zip(report.voiced, frames, strict=True):
            if stream := live(id):
                stream.on_frame(frame)
        for id, entries in report.starved.items():
            if stream := live(id):
                stream.on_starved(entries)
        for id in report.finished:
            if stream := live(id):
                stream.on_segment_finished()
        for id, error in report.failed.items():
            if stream := live(id):
                stream.fail(error)
        for channel in touched.values():
            self._update(channel)
            channel.wake()

    def _update(self, channel: Channel) -> None:
        """Act on whatever has changed in a stream."""
        stream, id = channel.stream, channel.stream.id
        if (id in self._running and not stream.in_slot) or stream.generated:
            self._release(id)
        if stream.wants_slot and id in self._reserved:
            self._reserved.pop(id).cancel()
            self._begin(stream)
        elif stream.wants_slot:
            self._waiting[id] = None
            self._admit_waiting()
        self.engine.send(*stream.take_commands())

        if (delay := stream.flush_delay) is None:
            _cancel(self._flush_timers, id)
        elif id not in self._flush_timers:
            self._flush_timers[id] = asyncio.get_running_loop().call_later(delay, channel.flush)

    def _begin(self, stream: Stream) -> None:
        self._running.add(stream.id)
        self.engine.send(stream.begin_segment(), *stream.take_commands())

    def _release(self, id: int) -> None:
        _cancel(self._reserved, id)
        _cancel(self._flush_timers, id)
        self._running.discard(id)
        self._waiting.pop(id, None)
        self._admit_waiting()

    def _admit_waiting(self) -> None:
        while self._waiting and self.used < self.slots and self._info is not None:
            id = next(iter(self._waiting))
            del self._waiting[id]
            self._begin(self._channels[id].stream)


def _cancel(timers: dict[int, asyncio.TimerHandle], id: int) -> None:
    if timer := timers.pop(id, None):
        timer.cancel()
