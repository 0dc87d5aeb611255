"""One stream's life, with no I/O: input in and engine commands out, then engine results in and events out."""

from typing import Protocol

from ...common.errors import RequestError
from ...engine.interface.messages import Command, Hold, OpenSlot
from ...engine.interface.slots import IS_EOS, Sampling, SpeakerVoices
from ..audio.encoding import faded
from ..audio.tick_audio import TickAudio
from ..settings import Settings
from ..text.front_end import TextOptions
from .code_input import CodeInput, CodeOptions
from .events import EventQueue, Starved
from .segments import Segment, Segments
from .text_input import TextInput

InputOptions = TextOptions | CodeOptions


class StreamInput(Protocol):
    """What differs between a stream of text and a stream of codes."""

    events: EventQueue
    frame_seconds: float
    fade_seconds: float  # at each end of a segment
    has_ended: bool
    deliveries: int  # Each one starts the wait for a stall anew.

    def flush(self) -> None:
        """A `Flushed` event follows the audio of all the input so far."""

    def end(self) -> None: ...

    @property
    def is_idle(self) -> bool:
        """All the input so far has become events."""
        ...

    @property
    def stall_delay(self) -> float | None:
        """While only the client can move things on: how long to wait before `on_stalled`."""

    def on_stalled(self) -> None: ...

    def check_whole(self) -> None:
        """Once all the events have been taken: raises if some of the input could not be used."""

    def on_frame(self, flags: int) -> None:
        """It has just been queued."""

    def on_segment_finished(self, segment: Segment) -> None: ...


class Stream:
    def __init__(self, id: int, sampling: Sampling, options: InputOptions, settings: Settings) -> None:
        self.id = id
        self.error: RequestError | None = None
        self.voices: SpeakerVoices | None = None  # until they are prepared. Every segment has the same.
        self.segments = Segments(id, sampling)
        self.input: StreamInput = (
            CodeInput(self.segments, options, settings)
            if isinstance(options, CodeOptions)
            else TextInput(self.segments, options, settings)
        )
        self.events = self.input.events
        # The slot pauses at this backlog. It resumes at half, so that it does not flip on every frame.
        self.most_frames = round(settings.max_buffered / self.input.frame_seconds, 6)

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
        limit = self.most_frames / 2 if segment.is_held else self.most_frames
        return (len(self.events.pcm) >= limit) != segment.is_held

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
        segment.is_starved = entries == segment.entries and segment.end is None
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

    @property
    def is_generated(self) -> bool:
        """Every event that will ever come has been made."""
        return self.input.has_ended and self.segments.current is None and not self.segments.unsent

    @property
    def is_idle(self) -> bool:
        """Nothing will happen until the client sends more."""
        return self.input.is_idle and not (self.input.has_ended or self.events)
