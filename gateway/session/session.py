"""One stream as every dialect sees it: input goes in, and batches of paced, converted output come out."""

import asyncio
import sys
from collections.abc import AsyncGenerator
from typing import Any

import numpy as np

from ...common.errors import RequestError
from ...common.turns import Steps
from ...engine.interface.slots import FRAME_SAMPLES, IS_EOS, Flag
from ...voices.embedding import Embedding
from ..audio.converter import Frames
from ..audio.output_clock import OutputClock
from ..streams.caller import ALLOWANCE_BYTES, Caller
from ..streams.events import Batch, Spoken
from .gateway import Gateway
from .pacer import Pacer
from .request import Chunk, Output, StreamRequest
from .transcript import Transcript

ROW_BYTES = 100  # of a list of codes, as objects
LAST_AUDIO = int(Flag.HAS_PCM | Flag.IS_EOS)

# The task that is taking in the rest of some input, or `None` if all of it has been taken.
Intake = asyncio.Task[None] | None


class Session:
    def __init__(self, gateway: Gateway, caller: Caller, request: StreamRequest, **origin: object) -> None:
        """Opens the stream, and `close` must follow. `origin` is for its line in the log."""
        model, format, admission = request.model, request.format, request.admission
        conversion = gateway.conversions.open(format, model.info.framing.sample_rate, admission.background)
        try:
            input, voices, sampling = request.input, request.voices, request.sampling
            self.stream = model.open(
                caller, input, voices, sampling, admission, format.speed, conversion, origin
            )
        except BaseException:
            conversion.close()
            raise
        caller.streams += 1
        self.id = self.stream.meter.id
        self.frames = 0  # of the model's, that have been given out
        self.has_ended = False  # Its client has said that no more input follows.
        self.seconds = 0.0  # of the audio that has been given out
        self._request, self._core = request, self.stream.stream
        self._pacer = Pacer(self.stream, gateway.load, request.max_lead)
        self._clock = OutputClock(format.speed)
        self._transcript = Transcript(gateway.settings.max_queued_text, caller.transcripts)
        self._unsent_flags = 0  # of frames that only filled the converter

    def close(self, cause: str | RequestError | None = None) -> None:
        """Frees the slot at once. Unless the stream has ended or there is a cause, the client has left."""
        if not self.stream.is_closed:
            if cause:
                self.stream.meter.ended_by(cause)
            self._request.model.close(self.stream)
            self.stream.conversion.close()
            self._transcript.close()
            self.stream.caller.streams -= 1

    # Input. Each method raises `RequestError` for input that the stream cannot take. Work that outlasts a
    # turn goes on in the returned task, where an error fails the stream. Give no more until that is done.

    @property
    def is_half_full(self) -> bool:
        return self._core.events.is_half_full

    def add_text(self, text: str) -> Intake:
        self.stream.meter.on_text(text)
        return self._take_in(self._core.text.add_text(text), sys.getsizeof(text))

    async def add_whole(self, content: str | np.ndarray) -> None:
        """A text, or frames of codes, as all the input that the stream gets."""
        if isinstance(content, str):
            self.add_text(content)
        else:
            self.add_codes(content)
        if intake := self.end():
            await asyncio.wait([intake])
        if self._core.error:
            raise self._core.error

    def _take_in(self, steps: Steps[None], size: int) -> Intake:
        """`size` is the bytes that the steps keep until they are done."""
        return self.stream.take_in(self._holding(steps, size) if size > ALLOWANCE_BYTES else steps)

    def _holding(self, steps: Steps[None], size: int) -> Steps[None]:
        (budget := self.stream.caller.messages).charge(size)
        try:
            yield from steps
        finally:
            budget.add(-size)

    def add_tokens(self, tokens: tuple[int, ...], text: str) -> Intake:
        self.stream.meter.on_text(f"{text} ")
        return self.stream.take_in(self._core.text.add_tokens(tokens, text))

    def add_codes(self, codes: list[Any] | np.ndarray) -> Intake:
        steps = self._core.codes.add_codes(codes)
        self.stream.meter.on_input()
        return self._take_in(steps, ROW_BYTES * len(codes))

    def set_voice(self, voice: Embedding) -> None:
        if self._core.input.deliveries:
            raise RequestError("a voice must come before the text")
        self._core.voices = (voice,)

    def flush(self) -> Intake:
        return self.stream.take_in(self._core.input.flush())

    def end(self) -> Intake:
        self.has_ended = True
        return self.stream.take_in(self._core.input.end())

    # Output

    def heard(self, played_s: float | None) -> str:
        """The words in the audio that has been sent, or in the first `played_s` of it."""
        return self._transcript.until(self.seconds if played_s is None else min(played_s, self.seconds))

    async def outputs(self) -> AsyncGenerator[list[Output], None]:
        """Each batch is to be sent at once. Raises the stream's error, if it fails."""
        request, conversion = self._request, self.stream.conversion
        if request.is_unbroken and (header := await conversion.begin()):
            yield [Chunk(header, 0)]
        while self.frames != request.max_frames and (batch := await self._pacer.next_batch()):
            if outputs := await self._convert(batch):
                yield outputs
        if request.is_file and not self.frames:
            silence = await conversion.convert(Frames([np.zeros(FRAME_SAMPLES, np.float32)], True), due=0)
            self.seconds = silence.seconds
            yield [Chunk(silence.parts[0], 0)]
        self.stream.meter.ended_by("end")
        if rest := await conversion.finish():
            yield [Chunk(rest, LAST_AUDIO)]

    async def _convert(self, batch: Batch) -> list[Output]:
        request, core, clock = self._request, self._core, self._clock
        pcm, flags, events = batch
        if request.max_frames is not None:
            del pcm[request.max_frames - self.frames :], flags[request.max_frames - self.frames :]
        for _, event in events:
            if isinstance(event, Spoken):
                event.start_s, event.stop_s = clock.time(event.start_s), clock.time(event.stop_s)
        parts: list[bytes] = []
        if pcm:
            frames = Frames(pcm)
            if not request.is_unbroken:
                frames = Frames(pcm, bool(flags[-1] & IS_EOS), core.is_generated and not core.events.pcm)
            due = self.stream.clock.due(len(pcm) + len(core.events.pcm))
            parts, self.seconds, clock.anchor = await self.stream.conversion.convert(frames, due)
            self.frames += len(pcm)

        outputs: list[Output] = list(map(Chunk, parts, flags))
        for earlier_events, (position, event) in enumerate(events):
            outputs.insert(position + earlier_events, event)
            if isinstance(event, Spoken):
                self._transcript.add(event)
        return self._without_empty_chunks(outputs) if self._unsent_flags or not all(parts) else outputs

    def _without_empty_chunks(self, outputs: list[Output]) -> list[Output]:
        """A frame that only fills the converter passes its flags on to the next chunk."""
        for output in outputs:
            if isinstance(output, Chunk):
                output.flags |= self._unsent_flags
                self._unsent_flags = 0 if output.data else output.flags
        return [output for output in outputs if not isinstance(output, Chunk) or output.data]
