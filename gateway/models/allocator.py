"""Shares the slots of one model's workers among its open streams."""

import asyncio
import math
from collections import Counter
from time import monotonic

from ...common.deadline import Deadline
from ...common.errors import RequestError
from ...engine.interface.messages import Forget, FreeSlot
from ..settings import Settings
from ..streams.caller import Caller
from .gateway_load import GatewayLoad
from .giving_way import NEEDS_SLOT_SECONDS, PATIENCE_SECONDS, Want, choose_leavers
from .open_stream import OpenStream
from .slot_queue import SlotQueue
from .supervisor import Supervisor

SLOTS_PER_SLOT_KEPT_FOR_LIVE = 8  # A background stream holds its slot for as long as its reader takes.
REVIEW_SECONDS = 0.05  # between looks at who should give way, while slots are short
RECENT_SECONDS = 10.0
LONGEST_REST_SECONDS = 2.0  # Pipecat gives up on a context that has been silent for 3 s.


class Allocator:
    def __init__(self, workers: list[Supervisor], load: GatewayLoad, settings: Settings) -> None:
        self.streams: dict[int, OpenStream] = {}
        self._holdings: Counter[Caller] = Counter()  # slots
        self.queue = SlotQueue(settings.restart_wait, self._holdings)
        self._workers, self._load, self._settings = workers, load, settings
        self._reserved = 0
        self._resting: dict[OpenStream, None] = {}  # in the order in which they gave way
        self._last_to_leave = 0, -math.inf  # the caller that gave up its only slot, by id, and when
        self._review = Deadline(self._share_slots)

    @property
    def slots(self) -> int:
        return sum(worker.slots for worker in self._workers)

    @property
    def used(self) -> int:
        """Slots that are running or reserved."""
        return self._reserved + sum(len(worker.running) for worker in self._workers)

    @property
    def is_full(self) -> bool:
        """A new live stream could neither start nor wait."""
        if (waiting := self.queue.live) < (most := self._settings.max_queue):
            return False
        if self.queue.ahead_of(None) < most and self._is_owed_a_slot():
            return False
        return bool(waiting or not self._choose_worker(False, 1))

    def add(self, stream: OpenStream) -> None:
        """Raises if the stream asks for a reservation and there is no room."""
        if stream.admission.reserve:
            may_wait = stream.conversion.has_room and self._load.has_room
            if not (self._place_newcomer(stream) or (may_wait and self._is_owed_a_slot())):
                raise RequestError("no free channels", "overloaded")
            self._reserved += 1
            loop = asyncio.get_running_loop()
            stream.reservation = loop.call_later(self._settings.reserve_for, self._release, stream)
        self.streams[stream.id] = stream
        stream.conversion.on_room = self.admit

    def remove(self, stream: OpenStream) -> None:
        del self.streams[stream.id]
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
        if not self._review.is_set and (self.queue or self._resting or self._spare_slots < 0):
            self._review.set(REVIEW_SECONDS)
        if not self.queue or self.used >= self.slots:
            return
        for background in (False, True):
            for stream in self.queue.line(background):
                if stream.caller.audio.is_exceeded:
                    self._set_aside(stream)
                elif stream.conversion.has_room and not self._leaves_last_slot(stream):
                    if not (worker := self._choose_worker(background, stream.speed)):
                        break
                    self.queue.remove(stream)
                    self._begin(stream, worker)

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

    # Giving way

    @property
    def _spare_slots(self) -> int:
        """Streams that can do without their slots leave one free, so that a new caller starts at once."""
        slots = self.slots
        return slots - self.used - (slots >= SLOTS_PER_SLOT_KEPT_FOR_LIVE)

    def _leaves_last_slot(self, stream: OpenStream) -> bool:
        """A caller with most of the slots leaves the last for others, if it could not make do with that one.

        With no others about, it only gives its long texts a moment in which to make room for each other.
        """
        caller, held = stream.caller, self._holdings[stream.caller]
        if held < SLOTS_PER_SLOT_KEPT_FOR_LIVE // 2 or not stream.admission.max_ahead:
            return False
        if 2 * held <= self.slots or self._spare_slots > 0:
            return False
        now, (last_caller, left_at) = monotonic(), self._last_to_leave
        is_shared = last_caller != id(caller) and now - left_at < RECENT_SECONDS
        if is_shared and sum(each.caller is caller for each in self.queue) > 1:
            return True
        if not (stream.intake.task or stream.stream.segments.is_far_from_sent):
            return False
        is_patient = stream not in self.queue or now - self.queue.joined_at(stream) < PATIENCE_SECONDS
        return is_patient or any(each.gives_way and not each.is_held for each in self._running())

    def _is_owed_a_slot(self) -> bool:
        """Whether a new caller can count on one from those that have several long streams."""
        lacks_slots = self.used >= self.slots  # Otherwise it lacks capacity, which only live streams have.
        useful = (stream for stream in self._running() if lacks_slots or not stream.admission.background)
        able = Counter(stream.caller for stream in useful if stream.can_give_way and stream.is_long)
        surplus = sum(min(count, self._holdings[caller] - 1) for caller, count in able.items())
        return surplus > self._reserved + self.queue.ahead_of(None)

    def _running(self) -> list[OpenStream]:
        return [self.streams[id] for worker in self._workers for id in worker.running]

    def _rest(self, stream: OpenStream) -> None:
        self._leave_slot(stream)
        self._set_aside(stream)
        stream.rest_if_quiet()
        self.admit()

    def _set_aside(self, stream: OpenStream) -> None:
        """Until it needs more audio, and its socket has room for that."""
        self.queue.remove(stream)
        stream.stream.segments.gives_way = True
        stream.rests_since, self._resting[stream] = monotonic(), None

    def _stop_resting(self, stream: OpenStream) -> None:
        stream.rests_since = None
        self._resting.pop(stream, None)

    def _share_slots(self) -> None:
        now = monotonic()
        ready = [stream for stream in self._resting if not stream.caller.audio.is_exceeded]
        for stream in reversed([each for each in ready if each.lead(now) < NEEDS_SLOT_SECONDS]):
            self._stop_resting(stream)
            self.queue.add(stream, in_front=True)
        self.admit()
        # These have plenty in hand, but their clients have read it.
        eager = [each for each in ready if each in self._resting and each.backlog < NEEDS_SLOT_SECONDS]
        while eager and not self.queue and self._spare_slots > 0 and eager[0].conversion.has_room:
            if not (worker := self._choose_worker(False, eager[0].speed)):
                break
            self._stop_resting(eager[0])
            self._begin(eager.pop(0), worker)
        if wants := self._wants(eager, now):
            returning = (stream for stream in self.queue if stream.gives_way)
            started = (*self._running(), *self._resting, *returning)
            for stream in choose_leavers(wants, started, self.used < self.slots, now):
                stream.stream.segments.gives_way = True
                stream.changed()

    def _wants(self, eager: list[OpenStream], now: float) -> list[Want]:
        wants: list[Want] = []
        for background in (False, True):
            for stream, rank in self.queue.line(background).items():
                if stream.conversion.has_room:  # Otherwise a slot is not what it lacks.
                    is_patient = now - self.queue.joined_at(stream) < PATIENCE_SECONDS
                    want = Want(stream.caller, not stream.gives_way, not background)
                    wants.append(want if is_patient else want._replace(rank=rank))
        overdue = (stream for stream in eager if now - (stream.rests_since or now) > LONGEST_REST_SECONDS)
        wants += (Want(stream.caller, is_new=False) for stream in overdue)
        return [*wants, Want(None)] if self._spare_slots < 0 else wants

    # Taking and leaving slots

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
        if self._leaves_last_slot(stream):
            return None
        if (has_reserved or background or not self.queue.live) and stream.conversion.has_room:
            return self._choose_worker(background, stream.speed)
        return None

    def _choose_worker(self, background: bool, speed: float) -> Supervisor | None:
        """The least loaded one with room. A background stream leaves a slot for each waiting live one."""
        slots = self.slots
        if not self._load.has_room or self.used + (self.queue.live if background else 0) >= slots:
            return None
        if background:
            jobs = sum(len(worker.running) - len(worker.live) for worker in self._workers)
            if jobs >= slots - slots // SLOTS_PER_SLOT_KEPT_FOR_LIVE:
                return None
        roomy = [worker for worker in self._workers if worker.has_room(background, speed)]
        return min(roomy, key=lambda worker: worker.load, default=None)

    def _begin(self, stream: OpenStream, worker: Supervisor) -> None:
        background = stream.admission.background
        if stream.worker is None:
            stream.worker = worker
            self._load.add()
            self._holdings[stream.caller] += 1
        worker.running.add(stream.id)
        if not background:
            worker.live[stream.id] = stream.speed
        stream.conversion.claim()
        worker.send(stream.stream.begin_segment(background, stream.speed), *stream.stream.take_commands())

    def _release(self, stream: OpenStream) -> None:
        self._unreserve(stream)
        self.queue.remove(stream)
        self._stop_resting(stream)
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
            self._holdings[stream.caller] -= 1
            if not self._holdings[stream.caller]:
                del self._holdings[stream.caller]
                self._last_to_leave = id(stream.caller), monotonic()
            worker.running.remove(stream.id)
            worker.live.pop(stream.id, None)
            worker.send(FreeSlot(stream.id))  # before the slot's next `OpenSlot`
