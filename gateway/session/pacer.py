"""Decides when a stream's events leave for its client, and how many go together."""

import asyncio
import math
from time import monotonic

from ..models.gateway_load import GatewayLoad
from ..models.open_stream import OpenStream
from ..streams.events import Batch
from ..streams.text_input import TextInput

FRAMES_PER_BATCH, EVENTS_PER_BATCH = 24, 32
# All of a socket's streams may write in one turn, before any sees that the socket is blocked.
FRAMES_PER_CALLER, FEWEST_FRAMES_PER_BATCH = 96, 6
TIMER_RESOLUTION = 0.001  # uvloop may be early by this much.
# Waking, converting and writing cost far more than the frames that they carry. So while the gateway has many
# streams, a listener with audio in hand lets its next frames gather, for a share of what it has.
CROWD = 16  # streams in slots
LEAST_LEAD_SECONDS, LEAD_SHARE, LONGEST_GATHERING_SECONDS = 0.15, 0.35, 0.4


class Pacer:
    def __init__(self, stream: OpenStream, load: GatewayLoad, max_lead: float | None) -> None:
        """With `max_lead`, audio runs at most that far ahead of real time until it has all been made."""
        self._stream, self._load, self._max_lead = stream, load, max_lead
        # A codec's client may wait for each piece of audio before it sends more codes.
        self._may_gather = max_lead is None and isinstance(stream.stream.input, TextInput)
        self._has_backlog = False

    async def next_batch(self) -> Batch | None:
        """Waits for something to be due. It is `None` at the stream's end, and raises the stream's error."""
        stream, core = self._stream, self._stream.stream
        if self._has_backlog:
            await asyncio.sleep(0)  # Sending a backlog never blocks, and must not hold up others.
        elif seconds := self._time_to_gather():
            await self._wait(seconds)
        while True:
            if core.error is not None:
                raise core.error
            if not core.events:
                if core.is_generated:
                    core.input.check_whole()
                    return None
                stream.rest_if_quiet()
                await self._wait()
            elif batch := self._take():
                return batch
            else:
                await self._wait(self._next_frame_in() + TIMER_RESOLUTION)

    def _take(self) -> Batch | None:
        core = self._stream.stream
        share = FRAMES_PER_CALLER // (core.caller.streams or 1)
        most = min(FRAMES_PER_BATCH, max(FEWEST_FRAMES_PER_BATCH, share))
        if self._max_lead is not None and core.events.pcm and not core.is_generated:
            due = 1 + math.floor(-self._next_frame_in() / core.input.frame_seconds)
            most = min(most, max(due, not core.events.frames_taken))
        batch = core.take(most, EVENTS_PER_BATCH)
        self._has_backlog = bool(core.events)
        if core.hold_is_stale:
            self._stream.changed()
        return batch if batch.pcm or batch.events else None

    def _next_frame_in(self) -> float:
        assert self._max_lead is not None
        return (
            self._stream.clock.unbroken_end(self._stream.stream.events.frames_taken + 1)
            - self._max_lead
            - monotonic()
        )

    def _time_to_gather(self) -> float:
        core = self._stream.stream
        if not (self._may_gather and self._load.running >= CROWD and core.in_slot):
            return 0
        lead = self._stream.clock.due(len(core.events.pcm)) - monotonic()
        return min(LEAD_SHARE * lead, LONGEST_GATHERING_SECONDS) if lead >= LEAST_LEAD_SECONDS else 0

    async def _wait(self, seconds: float | None = None) -> None:
        """For any event. Or else for so long, which more frames do not cut short but a segment's end does."""
        stream, loop = self._stream, asyncio.get_running_loop()
        stream.waiter = waiter = loop.create_future()
        stream.wakes_for_frames = seconds is None
        timer = None if seconds is None else loop.call_later(seconds, _resume, waiter)
        try:
            await waiter
        finally:
            stream.waiter = None
            if timer:
                timer.cancel()


def _resume(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
