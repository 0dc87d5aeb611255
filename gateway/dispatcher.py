"""Shares the engine's slots among streams, and routes each tick's results to them."""

import asyncio
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from typing import Any

import numpy as np

from ..engine.messages import Close, Forget, Report
from ..engine.slots import Sampling, cast
from ..engine.voice_setup import open_library
from ..voices.errors import RequestError, first_line
from ..voices.formats import Prepared
from ..voices.library import Library
from .channel import Channel
from .conversion_pool import ConversionPool
from .deadline import Deadline
from .engine_process import EngineProcess, EngineStopped
from .settings import Settings
from .stream import Stream
from .text.front_end import TextOptions


@dataclass(frozen=True)
class Admission:
    """How a stream comes by a slot. Its first word waits for one, within these bounds."""

    reserve: bool = False  # Set a slot aside at once, or refuse.
    background: bool = False  # It takes a slot but no capacity, and queues behind live streams.
    max_wait: float | None = None
    max_ahead: int | None = None  # in the queue


class Dispatcher:
    def __init__(self, engine: EngineProcess, settings: Settings) -> None:
        self.engine = engine
        self.slots = engine.request.slots or 0  # until the model has loaded
        self.model = str(engine.request.config.hf_repo)
        self.settings = settings
        self.conversions = ConversionPool()
        self._library: Library | None = None
        self._estimate: int | None = None
        self._ids = itertools.count()
        self._channels: dict[int, Channel] = {}
        self._admissions: dict[int, Admission] = {}
        # Each stream in one of the first two takes up a slot.
        self._reserved: dict[int, asyncio.TimerHandle] = {}
        self._running: set[int] = set()
        self._live: set[int] = set()  # of those that are running
        # In order of arrival.
        self._waiting_live: dict[int, asyncio.TimerHandle | None] = {}
        self._waiting_background: dict[int, asyncio.TimerHandle | None] = {}
        self._flush_timers: dict[int, Deadline] = {}
        self._texts_at_timer: dict[int, int] = {}

    def library(self) -> Library:
        """Raises unless the model is ready."""
        if self._library is None:
            raise RequestError("the model is not ready", "overloaded")
        return self._library

    @property
    def used(self) -> int:
        return len(self._reserved) + len(self._running)

    @property
    def queued(self) -> int:
        return len(self._waiting_live) + len(self._waiting_background)

    @property
    def capacity(self) -> int:
        """The most live streams that may run at once."""
        if self._estimate is None or self.settings.overload:
            return self.slots
        return min(self._estimate, self.slots)

    @property
    def is_full(self) -> bool:
        return not self._has_room(background=False) and len(self._waiting_live) >= self.settings.max_queue

    def _has_room(self, background: bool) -> bool:
        if background:  # It leaves a slot for each live stream that is waiting for capacity.
            return self.used + len(self._waiting_live) < self.slots
        return self.used < self.slots and len(self._live) < self.capacity

    async def load(self) -> None:
        engine = self.engine
        info = await engine.loaded()
        self.slots = info.slots
        listening = asyncio.create_task(self._listen())  # for the default voice to be prepared
        try:
            self._library = await _in_daemon_thread(
                lambda: open_library(engine.request.config, info.voices, engine.encode, may_be_empty=True)
            )
        finally:
            listening.cancel()
            await asyncio.gather(listening, return_exceptions=True)

    async def run(self) -> None:
        """Runs until the engine stops, then fails every stream and raises `EngineStopped`."""
        try:
            await self._listen()
        except EngineStopped as error:
            self._library = None
            for channel in self._channels.values():
                channel.fail(RequestError(str(error), "engine_failed"))
            raise

    @contextmanager
    def open(
        self, voices: Sequence[str | None], sampling: Sampling, text: TextOptions, admission: Admission
    ) -> Iterator[Channel]:
        library = self.library()
        entries = list(map(library.find, voices))
        # Live streams wait only while there is no room, so this also keeps a newcomer from overtaking them.
        if admission.reserve and not self._has_room(admission.background):
            raise RequestError("no free channels", "overloaded")
        id = next(self._ids)
        channel = Channel(Stream(id, sampling, text, self.settings), self._update)
        self._channels[id], self._admissions[id] = channel, admission
        self._flush_timers[id] = Deadline(lambda: _flush_stalled(channel))
        if admission.reserve:
            self._reserved[id] = asyncio.get_running_loop().call_later(
                self.settings.reserve_for, self._release, id
            )
        casting = _cast_when_ready(channel, list(map(library.request, entries)))
        try:
            yield channel
        finally:
            if casting:
                casting.cancel()
            channel.closed = True
            del self._channels[id], self._admissions[id]
            _cancel(self._flush_timers, id)
            self._texts_at_timer.pop(id, None)
            self._release(id)
            self.engine.send(Forget(id))

    async def _listen(self) -> None:
        while True:
            self._deliver(*await self.engine.next_report())

    def _deliver(self, report: Report, frames: list[np.ndarray]) -> None:
        touched: dict[int, Channel] = {}

        def live(id: int) -> Stream | None:
            if id not in self._running:
                return None  # closed while the tick ran
            return touched.setdefault(id, self._channels[id]).stream

        if report.capacity is not None:
            self._estimate = report.capacity
        for id, time in report.words:
            if stream := live(id):
                stream.on_word(time)
        for id, frame, flags in zip(report.voiced, frames, report.flags, strict=True):
            if id in self._running:
                channel = self._channels[id]
                channel.stream.on_frame(frame, flags)
                channel.wake()
                if channel.stream.hold_is_stale:
                    touched[id] = channel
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
        self._admit()

    def _update(self, channel: Channel) -> None:
        """Act on whatever has changed in a stream."""
        if channel.closed:
            return
        stream, id = channel.stream, channel.stream.id
        wants_slot = stream.wants_slot
        if wants_slot and id in self._running:
            # A stream with text beyond a flush keeps its place, so that it cannot be refused in mid-turn.
            self._begin(stream)
        elif wants_slot and id not in self._waiting_live and id not in self._waiting_background:
            _cancel(self._reserved, id)
            self._enqueue(channel)
        elif (id in self._running and not stream.in_slot) or stream.generated or stream.error:
            self._release(id)
        if commands := stream.take_commands():
            self.engine.send(*commands)

        timer = self._flush_timers[id]
        if (delay := stream.flush_delay) is None:
            timer.clear()
        elif not timer.is_set or self._texts_at_timer[id] != stream.texts_received:
            self._texts_at_timer[id] = stream.texts_received
            timer.set(delay)

    def _enqueue(self, channel: Channel) -> None:
        id = channel.stream.id
        admission = self._admissions[id]
        waiting = self._waiting_background if admission.background else self._waiting_live
        ahead = self.queued if admission.background else len(waiting)
        if self._has_room(admission.background):
            self._begin(channel.stream)
        elif admission.max_ahead is not None and ahead >= admission.max_ahead:
            channel.fail(RequestError("no free channels, and the queue is full", "overloaded"))
        elif admission.max_wait is None:
            waiting[id] = None
        else:
            error = RequestError(f"no free channels for {admission.max_wait:g} s", "overloaded")
            waiting[id] = asyncio.get_running_loop().call_later(admission.max_wait, channel.fail, error)

    def _begin(self, stream: Stream) -> None:
        self._running.add(stream.id)
        if not (background := self._admissions[stream.id].background):
            self._live.add(stream.id)
        self.engine.send(stream.begin_segment(background), *stream.take_commands())

    def _release(self, id: int) -> None:
        _cancel(self._reserved, id)
        _cancel(self._waiting_live, id)
        _cancel(self._waiting_background, id)
        if id in self._running:
            self._running.remove(id)
            self._live.discard(id)
            self.engine.send(Close(id))  # before the slot's next `Open`
        self._admit()

    def _admit(self) -> None:
        for waiting, background in ((self._waiting_live, False), (self._waiting_background, True)):
            while waiting and self._has_room(background) and self._library is not None:
                first = next(iter(waiting))
                _cancel(waiting, first)
                self._begin(self._channels[first].stream)


async def _in_daemon_thread(work: Callable[[], Library]) -> Library:
    """So that Ctrl-C does not wait for a download."""
    result = Future[Library]()
    result.set_running_or_notify_cancel()
    with ThreadPool(1) as pool:
        pool.apply_async(work, (), {}, result.set_result, result.set_exception)
        return await asyncio.wrap_future(result)


def _cast_when_ready(channel: Channel, voices: list[Future[Prepared]]) -> asyncio.Task[None] | None:
    async def wait() -> None:
        try:
            # Shielded, because other streams may be waiting for the same voices.
            prepared = await asyncio.shield(asyncio.gather(*map(asyncio.wrap_future, voices)))
        except Exception as error:
            known = isinstance(error, RequestError)
            channel.fail(
                error
                if known
                else RequestError(f"cannot prepare the voice: {first_line(error)}", "engine_failed")
            )
        else:
            channel.offer_voices(cast(prepared))

    if all(voice.done() and not voice.exception() for voice in voices):
        channel.offer_voices(cast([voice.result() for voice in voices]))
        return None
    return asyncio.create_task(wait())


def _flush_stalled(channel: Channel) -> None:
    try:
        channel.flush(confirm=False)
    except RequestError as error:
        channel.fail(error)


def _cancel(timers: dict[int, Any], id: int) -> None:
    if timer := timers.pop(id, None):
        timer.cancel()
