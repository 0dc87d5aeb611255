"""A stream as a route sees it: methods to feed it, and an asynchronous iterator of its events."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from ..engine.slots import FRAME_SECONDS, Voices
from ..voices.errors import RequestError
from .events import Audio, Event
from .stream import Stream

CHARACTERS_PER_PART = 64
SECONDS_PER_TURN = 0.002  # of the event loop


class Channel:
    def __init__(self, stream: Stream, on_change: Callable[["Channel"], None]) -> None:
        self.stream = stream
        self.closed = False
        self._on_change = on_change
        self._changed = asyncio.Event()

    async def add_text(self, text: str) -> None:
        """A long text is taken in parts, so that it does not hold up other streams."""
        start = 0
        while start < len(text) and not self.closed:
            turn_ends = time.monotonic() + SECONDS_PER_TURN
            while start < len(text) and time.monotonic() < turn_ends:
                self.stream.add_text(text[start : start + CHARACTERS_PER_PART])
                start += CHARACTERS_PER_PART
            self._announce()
            if start < len(text):
                await asyncio.sleep(0)

    def add_tokens(self, tokens: tuple[int, ...], text: str) -> None:
        self.stream.add_tokens(tokens, text)
        self._announce()

    def flush(self, confirm: bool) -> None:
        self.stream.flush(confirm)
        self._announce()

    def offer_voices(self, voices: Voices) -> None:
        """An inline voice that came first stands."""
        self.stream.voices = self.stream.voices or voices
        self._announce()

    def fail(self, error: RequestError) -> None:
        self.stream.fail(error)
        self._announce()

    def end(self) -> None:
        self.stream.end()
        self._announce()

    def wake(self) -> None:
        self._changed.set()

    def _announce(self) -> None:
        self._on_change(self)
        self.wake()

    async def events(self, max_lead: float | None = None) -> AsyncIterator[Event]:
        """Raises the stream's error, if it fails.

        With `max_lead`, audio runs at most that far ahead of real time until the stream is wholly generated.
        """
        stream = self.stream
        playing_until: float | None = None  # when the audio so far ends, if played from its first frame on
        while True:
            if stream.error is not None:
                raise stream.error
            event, delay = stream.peek_event(), None
            if event is None and stream.generated:
                return
            if isinstance(event, Audio) and max_lead is not None and playing_until and not stream.generated:
                delay = playing_until + FRAME_SECONDS - max_lead - time.monotonic()
            if event is None or (delay is not None and delay > 0):
                self._changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay):
                        await self._changed.wait()
                continue
            if isinstance(event, Audio):
                playing_until = (playing_until or time.monotonic()) + FRAME_SECONDS
            stream.take_event()
            self._on_change(self)
            yield event
            await asyncio.sleep(0)  # Sending a backlog never blocks, and must not hold up other streams.
