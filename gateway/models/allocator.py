"""Shares the slots of one model's workers among its open streams."""

import asyncio

from ...common.errors import RequestError
from ...engine.interface.messages import Forget, FreeSlot
from ..settings import Settings
from .gateway_load import GatewayLoad
from .open_stream import OpenStream
from .sharing import SlotSharing
from .slot_queue import SlotQueue
from .supervisor import Supervisor

SLOTS_PER_SLOT_KEPT_FOR_LIVE = 8  # A background stream holds its slot for as long as its reader takes.


class Allocator:
    def __init__(self, workers: list[Supervisor], load: GatewayLoad, settings: Settings) -> None:
        self.streams: dict[int, OpenStream] = {}
        self.sharing = SlotSharing(self)
        self.queue = SlotQueue(settings.restart_wait, self.sharing.holdings)
        self._workers, self._load, self._settings = workers, load, settings
        self._reserved = 0
        self._possible_jobs: set[OpenStream] = set()

    @property
    def slots(self) -> int:
        return sum(worker.slots for worker in self._workers)

    @property
    def used(self) -> int:
        """Slots that are running or reserved."""
        return self._reserved + sum(len(worker.running) for worker in self._workers)

    @property
    def running(self) -> list[OpenStream]:
        return [self.streams[id] for worker in self._workers for id in worker.running]

    @property
    def is_full(self) -> bool:
        """A new live stream could neither start nor wait."""
        if (waiting := self.queue.live) < (most := self._settings.max_queue):
            return False
        if self.queue.ahead_of(None) < most and self.sharing.is_owed_a_slot():
            return False
        return bool(waiting or not self._choose_worker(False, 1))

    def has_room_for_possible_job(self, speed: float) -> bool:
        """As a live stream. It counts those that are about to start, since such requests come in bursts."""
        has_share = self._has_slot_for_job(sum(not each.stream.is_generated for each in self._possible_jobs))
        return has_share and not self.queue.live and self._choose_worker(False, speed) is not None

    def _has_slot_for_job(self, live_jobs: int) -> bool:
        jobs = live_jobs + sum(len(worker.running) - len(worker.live) for worker in self._workers)
        return jobs < self.slots - self.slots // SLOTS_PER_SLOT_KEPT_FOR_LIVE

    def add(self, stream: OpenStream) -> None:
        """Raises if the stream asks for a reservation and there is no room."""
        if stream.admission.reserve:
            may_wait = stream.conversion.has_room and self._load.has_room
            if not (self._place_newcomer(stream) or (may_wait and self.sharing.is_owed_a_slot())):
                raise RequestError("no free channels", "overloaded")
            self._reserved += 1
            loop = asyncio.get_running_loop()
            stream.reservation = loop.call_later(self._settings.reserve_for, self._release, stream)
        self.streams[stream.id] = stream
        if stream.admission.may_be_a_job:
            self._possible_jobs.add(stream)
        stream.conversion.on_room = self.admit

    def remove(self, stream: OpenStream) -> None:
        del self.streams[stream.id]
        self._possible_jobs.discard(stream)
        self._release(stream)
        for worker in self._workers:
            worker.send(Forget(stream.id))

    def update(self, stream: OpenStream) -> None:
        """Acts on whatever has changed in a stream."""
        core, worker = stream.stream, stream.worker
        if worker and core.segments.current:
            if commands := core.take_commands():
                worker.send(*commands)
        elif not core.wants_slot:
            if worker or core.is_generated or core.error:
                self._release(stream)
                stream.rest_if_quiet()
        elif stream.rests_since is not None or stream in self.queue:
            pass
        elif stream.gives_way or stream.caller.audio.is_exceeded:
            self._rest(stream)
        elif worker:
            # A stream with text beyond a flush keeps its place, so that it cannot be refused in mid-turn.
            self._begin(stream, worker)
        else:
            self._arrive(stream)

    def admit(self) -> None:
        """Starts the waiting streams for which there is room, in order."""
        self.sharing.review_soon_if_short()
        if not self.queue or self.used >= self.slots:
            return
        for background in (False, True):
            for stream in self.queue.line(background):
                if stream.caller.audio.is_exceeded:
                    self.sharing.set_aside(stream)
                elif not stream.conversion.has_room or self.sharing.leaves_last_slot(stream):
                    continue
                elif not self.start(stream):
                    break

    def start(self, stream: OpenStream) -> bool:
        """If there is room for it."""
        worker = stream.conversion.has_room and self._choose_worker(stream.admission.background, stream.speed)
        if worker:
            self.queue.remove(stream)
            self.sharing.stop_resting(stream)
            self._begin(stream, worker)
        return bool(worker)

    def take_back(self, worker: Supervisor, cause: str) -> None:
        """A stopped worker's streams go to the front of the queue, unless their segment has been heard."""
        lost = [self.streams[id] for id in sorted(worker.running, reverse=True)]
        for stream in lost:
            self._leave_slot(stream)
        for stream in lost:
            if stream.stream.segments.rewind():
                self.queue.add(stream, in_front=True)
                stream.changed()
            else:
                stream.fail(RequestError(cause, "engine_failed"))
        self.admit()

    def _rest(self, stream: OpenStream) -> None:
        self._leave_slot(stream)
        self.sharing.set_aside(stream)
        stream.rest_if_quiet()
        self.admit()

    def _arrive(self, stream: OpenStream) -> None:
        has_reserved = stream.reservation is not None
        self._unreserve(stream)
        if worker := self._place_newcomer(stream, has_reserved):
            self._begin(stream, worker)
        else:
            self.queue.add(stream)
            self.admit()  # Another may be able to use the slot that it had reserved.

    def _place_newcomer(self, stream: OpenStream, has_reserved: bool = False) -> Supervisor | None:
        """It may fit where a faster stream does not, but must not overtake that one."""
        background = stream.admission.background
        if self.sharing.leaves_last_slot(stream):
            return None
        if (has_reserved or background or not self.queue.live) and stream.conversion.has_room:
            return self._choose_worker(background, stream.speed)
        return None

    def _choose_worker(self, background: bool, speed: float) -> Supervisor | None:
        """The least loaded one with room. A background stream leaves a slot for each waiting live one."""
        slots = self.slots
        if not self._load.has_room or self.used + (self.queue.live if background else 0) >= slots:
            return None
        if background and not self._has_slot_for_job(sum(bool(each.worker) for each in self._possible_jobs)):
            return None
        roomy = [worker for worker in self._workers if worker.has_room(background, speed)]
        return min(roomy, key=lambda worker: worker.load, default=None)

    def _begin(self, stream: OpenStream, worker: Supervisor) -> None:
        background = stream.admission.background
        if stream.worker is None:
            stream.worker = worker
            self._load.add()
            self.sharing.on_taken(stream)
        worker.running.add(stream.id)
        if not background:
            worker.live[stream.id] = stream.speed
        stream.conversion.claim()
        worker.send(stream.stream.begin_segment(background, stream.speed), *stream.stream.take_commands())

    def _release(self, stream: OpenStream) -> None:
        self._unreserve(stream)
        self.queue.remove(stream)
        self.sharing.stop_resting(stream)
        self._leave_slot(stream)
        self.admit()

    def _unreserve(self, stream: OpenStream) -> None:
        if stream.reservation:
            stream.reservation.cancel()
            stream.reservation = None
            self._reserved -= 1

    def _leave_slot(self, stream: OpenStream) -> None:
        if worker := stream.worker:
            stream.worker = None
            self._load.remove()
            self.sharing.on_left(stream)
            worker.running.remove(stream.id)
            worker.live.pop(stream.id, None)
            worker.send(FreeSlot(stream.id))  # before the slot's next `OpenSlot`
