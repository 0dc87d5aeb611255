"""Keeps one caller from having all of a model's slots, and looks after the streams that have given way."""

import math
from collections import Counter
from time import monotonic
from typing import Protocol

from ...common.deadline import Deadline
from ..streams.caller import Caller
from .giving_way import NEEDS_SLOT_SECONDS, PATIENCE_SECONDS, Want, choose_leavers
from .open_stream import OpenStream
from .slot_queue import SlotQueue

FEWEST_SLOTS_TO_KEEP_ONE = 8
REVIEW_SECONDS = 0.05  # between looks at who should give way, while slots are short
RECENT_SECONDS = 10.0  # for which a caller that has left may be expected back
LONGEST_REST_SECONDS = 2.0  # Pipecat gives up on a context that has been silent for 3 s.


class SlotTable(Protocol):
    """The allocator."""

    queue: SlotQueue

    @property
    def slots(self) -> int: ...

    @property
    def used(self) -> int: ...

    @property
    def running(self) -> list[OpenStream]: ...

    def admit(self) -> None: ...

    def start(self, stream: OpenStream) -> bool: ...


class SlotSharing:
    def __init__(self, table: SlotTable) -> None:
        self.holdings: Counter[Caller] = Counter()  # slots
        self._table = table
        self._resting: dict[OpenStream, None] = {}  # in the order in which they gave way
        self._last_to_leave = 0, -math.inf  # the caller that gave up its only slot, by id, and when
        self._next_review = Deadline(self.review)

    def on_taken(self, stream: OpenStream) -> None:
        self.holdings[stream.caller] += 1

    def on_left(self, stream: OpenStream) -> None:
        self.holdings[stream.caller] -= 1
        if not self.holdings[stream.caller]:
            del self.holdings[stream.caller]
            self._last_to_leave = id(stream.caller), monotonic()

    def review_soon_if_short(self) -> None:
        if not self._next_review.is_set and (self._table.queue or self._resting or self._spare_slots < 0):
            self._next_review.set(REVIEW_SECONDS)

    @property
    def _spare_slots(self) -> int:
        """Streams that can do without their slots leave one free, so that a new caller starts at once."""
        slots = self._table.slots
        return slots - self._table.used - (slots >= FEWEST_SLOTS_TO_KEEP_ONE)

    def leaves_last_slot(self, stream: OpenStream) -> bool:
        """A caller with most of the slots leaves the last for others, if it could not make do with that one.

        With no others about, it only gives its long texts a moment in which to make room for each other.
        """
        caller, held = stream.caller, self.holdings[stream.caller]
        if held < FEWEST_SLOTS_TO_KEEP_ONE // 2 or not stream.admission.max_ahead:
            return False
        if 2 * held <= self._table.slots or self._spare_slots > 0:
            return False
        now, (last_caller, left_at) = monotonic(), self._last_to_leave
        is_shared = last_caller != id(caller) and now - left_at < RECENT_SECONDS
        if is_shared and sum(each.caller is caller for each in self._table.queue) > 1:
            return True
        if not (stream.intake.task or stream.stream.segments.is_far_from_sent):
            return False
        is_patient = (
            stream not in self._table.queue or now - self._table.queue.joined_at(stream) < PATIENCE_SECONDS
        )
        return is_patient or any(each.gives_way and not each.is_held for each in self._table.running)

    def is_owed_a_slot(self) -> bool:
        """Whether a new caller can count on one from those that have several long streams."""
        running = self._table.running
        reserved = self._table.used - len(running)
        # With a slot free it lacks capacity, which only live streams have.
        lacks_slots = self._table.used >= self._table.slots
        useful = (stream for stream in running if lacks_slots or not stream.admission.background)
        able = Counter(stream.caller for stream in useful if stream.can_give_way and stream.is_long)
        surplus = sum(min(count, self.holdings[caller] - 1) for caller, count in able.items())
        return surplus > reserved + self._table.queue.ahead_of(None)

    def set_aside(self, stream: OpenStream) -> None:
        """Until it needs more audio, and its socket has room for that."""
        self._table.queue.remove(stream)
        stream.stream.segments.gives_way = True
        stream.rests_since, self._resting[stream] = monotonic(), None

    def stop_resting(self, stream: OpenStream) -> None:
        stream.rests_since = None
        self._resting.pop(stream, None)

    def review(self) -> None:
        now = monotonic()
        ready = [stream for stream in self._resting if not stream.caller.audio.is_exceeded]
        for stream in reversed([each for each in ready if each.lead(now) < NEEDS_SLOT_SECONDS]):
            self.stop_resting(stream)
            self._table.queue.add(stream, in_front=True)
        self._table.admit()
        # These have plenty in hand, but their clients have read it.
        eager = [each for each in ready if each in self._resting and each.backlog < NEEDS_SLOT_SECONDS]
        while eager and not self._table.queue and self._spare_slots > 0 and self._table.start(eager[0]):
            del eager[0]
        if wants := self._wants(eager, now):
            returning = (stream for stream in self._table.queue if stream.gives_way)
            started = (*self._table.running, *self._resting, *returning)
            for stream in choose_leavers(wants, started, self._table.used < self._table.slots, now):
                stream.stream.segments.gives_way = True
                stream.changed()

    def _wants(self, eager: list[OpenStream], now: float) -> list[Want]:
        wants: list[Want] = []
        for background in (False, True):
            for stream, rank in self._table.queue.line(background).items():
                if stream.conversion.has_room:  # Otherwise a slot is not what it lacks.
                    is_patient = now - self._table.queue.joined_at(stream) < PATIENCE_SECONDS
                    want = Want(stream.caller, not stream.gives_way, not background)
                    wants.append(want if is_patient else want._replace(rank=rank))
        overdue = (stream for stream in eager if now - (stream.rests_since or now) > LONGEST_REST_SECONDS)
        wants += (Want(stream.caller, is_new=False) for stream in overdue)
        return [*wants, Want(None)] if self._spare_slots < 0 else wants
