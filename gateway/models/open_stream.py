"""The gateway's one record of a stream, from when it is opened until it is closed."""

import asyncio
from collections.abc import Callable
from time import monotonic

from ...common.deadline import Deadline
from ...common.errors import RequestError
from ...engine.interface.playback import PlaybackClock
from ...engine.interface.slots import FRAME_SECONDS
from ..audio.pool import Conversion
from ..audio.tick_audio import TickAudio
from ..streams.stream import Stream
from .admission import Admission
from .meter import FRAMES_PER_SAMPLE, Meter
from .supervisor import Supervisor

BUFFER_SECONDS = FRAME_SECONDS  # that a listener is assumed to wait before playing


class OpenStream:
    def __init__(
        self,
        stream: Stream,
        admission: Admission,
        speed: float,
        conversion: Conversion,
        meter: Meter,
        on_change: Callable[["OpenStream"], None],
    ) -> None:
        self.id, self.stream, self.meter = stream.id, stream, meter
        self.admission, self.speed, self.conversion = admission, speed, conversion
        self.clock = PlaybackClock(stream.input.frame_seconds / speed, monotonic(), BUFFER_SECONDS)
        self.is_closed = False

        # Where it stands. At most one of these is set.
        self.reservation: asyncio.TimerHandle | None = None  # A slot is set aside for it until then.
        self.queue_timer: asyncio.TimerHandle | None = None
        self.worker: Supervisor | None = None  # that has it in a slot

        self.preparing_voices: asyncio.Task[None] | None = None
        self.waiter: asyncio.Future[None] | None = None  # of its session, while that has nothing to send
        self.wakes_for_frames = True
        self._on_change = on_change
        self._stall = Deadline(self._on_stalled)
        self._deliveries_at_stall = 0

    def changed(self) -> None:
        """Call it after any change to `stream`, so that the engine and the session follow."""
        if self.is_closed:
            return
        self._on_change(self)
        input = self.stream.input
        if self.stream.error or (delay := input.stall_delay) is None:
            self._stall.clear()
        elif not self._stall.is_set or self._deliveries_at_stall != input.deliveries:
            self._deliveries_at_stall = input.deliveries
            self._stall.set(delay)
        if self.waiter:
            self.wake()

    def fail(self, error: RequestError) -> None:
        self.stream.fail(error)
        self.changed()

    def on_frame(self, now: float, audio: TickAudio, row: int, flags: int) -> None:
        stream = self.stream
        lead = self.clock.add_frame(now)
        if lead < 0 or not stream.segments.frames_made % FRAMES_PER_SAMPLE:
            self.meter.on_lead(lead, stream.segments.frames_made, bool(stream.events.pcm))
        stream.on_frame(audio, row, flags, self.conversion.takes_s16le)
        if len(stream.events.pcm) >= stream.most_frames:
            self.changed()
        elif self.wakes_for_frames:
            self.wake()

    def wake(self) -> None:
        """Resumes its session, if that has something to do."""
        if (waiter := self.waiter) is None:
            return
        stream = self.stream
        # A session that is letting frames gather still wakes for what will not be followed by more.
        segment = stream.segments.current
        may_send = self.wakes_for_frames or segment is None or segment.is_held
        if (may_send and stream.events) or (segment is None and (stream.error or stream.is_generated)):
            self.waiter = None
            if not waiter.done():
                waiter.set_result(None)

    def rest_if_quiet(self) -> None:
        """Between segments, once its audio has been taken, it needs none of a converter's time."""
        if not (self.stream.in_slot or self.stream.events.pcm):
            self.conversion.release()

    def close(self) -> None:
        self.is_closed = True
        self._stall.cancel()
        self.stream.events.clear()  # An error's traceback may keep the record alive for a while.
        if self.preparing_voices:
            self.preparing_voices.cancel()
        self.meter.close(self.stream.segments.frames_made)

    def _on_stalled(self) -> None:
        try:
            self.stream.input.on_stalled()
        except RequestError as error:
            self.stream.fail(error)
        self.changed()
