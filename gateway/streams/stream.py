"""One stream's life, with no I/O: input in and engine commands out, then engine results in and events out."""

from typing import Protocol

from ...common.errors import RequestError
from ...common.turns import Steps
from ...engine.interface.messages import Command, Hold, OpenSlot
from ...engine.interface.slots import IS_EOS, Sampling, SpeakerVoices
from ..audio.encoding import faded
from ..audio.tick_audio import TickAudio
from ..settings import Settings
from ..text.front_end import TextOptions
from .caller import Caller
from .code_input import CodeInput, CodeOptions
from .events import Batch, EventQueue, Starved
from .segments import Segment, Segments
from .text_input import TextInput

InputOptions = TextOptions | CodeOptions

LEAST_BUFFERED_SECONDS = 1.0  # at which a slot pauses, once its caller is over the budget for audio
GIVING_WAY_SECONDS = 30.0  # that it may buffer beyond its limit, in order to reach the end of a phrase


class StreamInput(Protocol):
    """What differs between a stream of text and a stream of codes."""

    events: EventQueue
    frame_seconds: float
    fade_seconds: float  # at each end of a segment
    has_ended: bool
    deliveries: int  # Each one starts the wait for a stall anew.

    def flush(self) -> Steps[None]:
        """A `Flushed` event follows the audio of all the input so far."""
        ...

    def end(self) -> Steps[None]: ...

    @property
    def is_idle(self) -> bool:
        """All the input so far has become events."""
        ...

    @property
    def stall_delay(self) -> float | None:
        """While only the client can move things on: how long to wait before `on_stalled`."""

    def on_stalled(self) -> Steps[None]: ...

    def check_whole(self) -> None:
        """Once all the events have been taken: raises if some of the input could not be used."""

    def on_frame(self, flags: int) -> None:
        """It has just been queued."""

    def on_segment_finished(self, segment: Segment) -> None: ...

    def announce(self) -> None:
        """Queues the events that are due, up to `EVENTS_AT_ONCE`."""


class Stream:
    def __init__(
        self, id: int, sampling: Sampling, options: InputOptions, settings: Settings, caller: Caller
    ) -> None:
        self.id, self.caller = id, caller
        self.error: RequestError | None = None
        self.voices: SpeakerVoices | None = None  # until they are prepared. Every segment has the same.
        self.segments = Segments(id, sampling)
        self.input: StreamInput = (
            CodeInput(self.segments, options, settings, caller)
            if isinstance(options, CodeOptions)
            else TextInput(self.segments, options, settings, caller)
        )
        self.events = self.input.events
        # The slot pauses at this backlog. It resumes at half, so that it does not flip on every frame.
        self.most_frames = round(settings.max_buffered / self.input.frame_seconds, 6)
        self.least_frames = min(self.most_frames, LEAST_BUFFERED_SECONDS / self.input.frame_seconds)

    @property
    def text(self) -> TextInput:
        if not isinstance(self.input, TextInput):
            raise RequestError("this model is a codec, so it takes codes and no text")
        return self.input

    @property
    def codes(self) -> CodeInput:
        if not isinstance(self.input, CodeInput):
            raise RequestError("this model is not a codec, so it takes no codes")
        return self.input

    # To the engine

    @property
    def in_slot(self) -> bool:
        return self.segments.current is not None

    @property
    def wants_slot(self) -> bool:
        segments = self.segments
        return segments.current is None and bool(segments.unsent and self.voices) and self.error is None

    @property
    def hold_is_stale(self) -> bool:
        """The slot should pause for a client that reads slowly, or resume."""
        if (segment := self.segments.current) is None:
            return False
        if (frames := len(self.events.pcm)) < self.least_frames / 2:
            return segment.is_held
        # A segment that has ended is short, and could not give its slot up while it was paused.
        is_over_budget = self.caller.audio.is_exceeded and not segment.has_ended
        limit = self.least_frames if is_over_budget else self.most_frames
        limit += GIVING_WAY_SECONDS / self.input.frame_seconds if self.segments.gives_way else 0
        return (frames >= (limit / 2 if segment.is_held else limit)) != segment.is_held

    def begin_segment(self, background: bool = False, speed: float = 1) -> OpenSlot:
        assert self.voices
        return self.segments.begin(self.voices, background, speed)

    def take_commands(self) -> list[Command]:
        commands, segment = self.segments.take_commands(), self.segments.current
        if segment and self.hold_is_stale:
            segment.is_held = not segment.is_held
            commands.append(Hold(self.id, segment.is_held))
        return commands

    # From the engine

    def on_frame(self, audio: TickAudio, row: int, flags: int, as_s16le: bool = False) -> None:
        segment = self.segments.current
        assert segment is not None
        if segment.sent is not None or flags & IS_EOS:
            is_first, segment.sent = segment.sent is not None, None
            pcm = faded(audio.samples(row), self.input.fade_seconds, is_first, bool(flags & IS_EOS))
        else:
            pcm = audio.s16le(row) if as_s16le else audio.samples(row)
        self.segments.frames_made += 1
        self.events.put_frame(pcm, flags)
        self.input.on_frame(flags)

    def on_starved(self, entries: int) -> None:
        segment = self.segments.current
        assert segment is not None
        # More entries may have been on their way when the engine said so.
        segment.is_starved = entries == segment.entries and not segment.has_ended
        frames = self.segments.frames_made
        if segment.is_starved and segment.told_starved_at != frames and not self.segments.unsent:
            segment.told_starved_at = frames
            self.events.put(Starved())

    def on_segment_finished(self) -> None:
        self.input.on_segment_finished(self.segments.finish())

    def fail(self, error: RequestError) -> None:
        self.error = self.error or error.with_traceback(None)
        self.segments.abandon()
        self.events.clear()

    # To the client

    def take(self, most_frames: int, most_events: int) -> Batch:
        batch = self.events.take(most_frames, most_events)
        if self.events.has_more_to_come:
            self.events.has_more_to_come = False
            self.input.announce()
        return batch

    @property
    def is_generated(self) -> bool:
        """Every event that will ever come has been made."""
        return self.input.has_ended and self.segments.current is None and not self.segments.unsent

    @property
    def is_idle(self) -> bool:
        """Nothing will happen until the client sends more."""
        return self.input.is_idle and not (self.input.has_ended or self.events)
