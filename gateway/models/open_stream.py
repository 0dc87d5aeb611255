"""The gateway's one record of a stream, from when it is opened until it is closed."""

import asyncio
import math
from collections.abc import Callable
from time import monotonic

from ...common.deadline import Deadline
from ...common.errors import RequestError
from ...common.turns import Steps
from ...common.worklist import Worklist
from ...engine.interface.playback import PlaybackClock
from ...engine.interface.slots import FRAME_SECONDS
from ..audio.pool import Conversion
from ..audio.tick_audio import TickAudio
from ..streams.stream import Stream
from ..streams.text_input import TextInput
from .admission import Admission
from .meter import FRAMES_PER_SAMPLE, Meter
from .supervisor import Supervisor

BUFFER_SECONDS = FRAME_SECONDS  # that a listener is assumed to wait before playing
LONG_SEGMENT_SECONDS = 8.0
UNREAD_SECONDS = 8.0  # of unsent audio, at which a client is taken to have stopped reading
LONGEST_COUNTED_WAIT = 2.0  # for a frame. In a longer one, the slot was paused or free.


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
        self.caller, self.intake = stream.caller, Worklist(stream.caller.time)
        self.is_closed = False

        # Where it stands. At most one of these is set.
        self.reservation: asyncio.TimerHandle | None = None  # A slot is set aside for it until then.
        self.queue_timer: asyncio.TimerHandle | None = None
        self.worker: Supervisor | None = None  # that has it in a slot
        self.rests_since: float | None = None  # It has given way, and does not need a slot yet.

        self.preparing_voices: asyncio.Task[None] | None = None
        self.waiter: asyncio.Future[None] | None = None  # of its session, while that has nothing to send
        self.wakes_for_frames = True
        self._on_change = on_change
        self._stall = Deadline(self._on_stalled)
        self._deliveries_at_stall = 0
        self._last_frame_at, self._making_seconds = math.inf, 0.0

    @property
    def is_idle(self) -> bool:
        return self.stream.is_idle and not self.intake.task

    @property
    def gives_way(self) -> bool:
        return self.stream.segments.gives_way

    @property
    def can_give_way(self) -> bool:
        """A codec's stream cannot be cut, and one that is about to finish need not be."""
        segments = self.stream.segments
        if (segment := segments.current) is None or not (segment.sent is None or segment.is_starved):
            return False
        return isinstance(self.stream.input, TextInput) and bool(segments.unsent or not segment.has_ended)

    @property
    def is_long(self) -> bool:
        """It has more to say than the engine has been given, or has been speaking for some time."""
        segments = self.stream.segments
        frames = segments.frames_made - segments.current.first_frame if segments.current else 0
        return bool(segments.unsent) or frames * self.clock.frame_seconds > LONG_SEGMENT_SECONDS

    @property
    def is_held(self) -> bool:
        return bool((segment := self.stream.segments.current) and segment.is_held)

    @property
    def backlog(self) -> float:
        """The seconds of audio that its client has yet to read."""
        return len(self.stream.events.pcm) * self.clock.frame_seconds

    def lead(self, now: float) -> float:
        """How long its client could do without more audio."""
        return self.backlog if self.admission.background else max(self.backlog, self.clock.runs_dry_at - now)

    @property
    def pace(self) -> float:
        """The seconds of audio that it has been given for each second in a slot."""
        made = (self.stream.segments.frames_made - 1) * self.stream.input.frame_seconds
        return made / self._making_seconds if self._making_seconds else 0

    def take_in(self, steps: Steps[None]) -> asyncio.Task[None] | None:
        """Returns the task that goes on with them, if they take longer than a turn."""
        if not (self.is_closed or self.stream.error):
            self.intake.take(steps, self._on_intake_turn)
            self.changed()
        return self.intake.task

    def _on_intake_turn(self, error: RequestError | None) -> None:
        if error:
            self.stream.fail(error)
        self.changed()

    def changed(self) -> None:
        """Call it after any change to `stream`, so that the engine and the session follow."""
        if self.is_closed:
            return
        self._on_change(self)
        input = self.stream.input
        if self.stream.error:
            self.intake.cancel()
        if self.stream.error or self.intake.task or (delay := input.stall_delay) is None:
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
        if now > self._last_frame_at:
            self._making_seconds += min(now - self._last_frame_at, LONGEST_COUNTED_WAIT)
        self._last_frame_at = now
        if lead < 0 or not stream.segments.frames_made % FRAMES_PER_SAMPLE:
            self.meter.on_lead(lead, stream.segments.frames_made, bool(stream.events.pcm))
        stream.on_frame(audio, row, flags, self.conversion.takes_s16le)
        if len(stream.events.pcm) >= stream.least_frames and self._must_act_on_backlog():
            self.changed()
        elif self.wakes_for_frames:
            self.wake()

    def _must_act_on_backlog(self) -> bool:
        is_stale = self.stream.hold_is_stale
        if self.admission.leaves_when_unread and not self.gives_way:
            self.stream.segments.gives_way = is_stale or self.backlog >= UNREAD_SECONDS
            return self.gives_way
        return is_stale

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
        self.intake.cancel()
        self.stream.events.clear()  # An error's traceback may keep the record alive for a while.
        if self.preparing_voices:
            self.preparing_voices.cancel()
        self.meter.close(self.stream.segments.frames_made)

    def _on_stalled(self) -> None:
        try:
            self.take_in(self.stream.input.on_stalled())
        except RequestError as error:
            self.fail(error)
