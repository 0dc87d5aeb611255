"""One context of `/v1/stream`: a stream, and its events as messages."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from ..engine.slots import Flag
from ..voices.errors import RequestError
from .conversion import Converter
from .dispatcher import Admission, Dispatcher
from .events import IS_EOS, Audio, Flushed, Spoken, Starved
from .native_wire import Open

Message = dict[str, Any]


class Context:
    def __init__(self, dispatcher: Dispatcher, request: Open) -> None:
        settings = dispatcher.settings
        voices = _choose_voices(dispatcher, request)
        text = replace(
            settings.text_options(request.language, request.pronunciations), dialogue=len(voices) > 1
        )
        admission = Admission(
            background=request.background, max_wait=settings.queue_timeout, max_ahead=settings.max_queue
        )
        self._converter = Converter(request.encoding, request.sample_rate, request.speed)
        self.bytes_per_second = self._converter.bytes_per_second
        self._transcript = _Transcript(settings.max_queued_text)
        self._sent_s = 0.0
        self._stack = ExitStack()
        self.channel = self._stack.enter_context(dispatcher.open(voices, request.sampling(), text, admission))

    def close(self) -> None:
        """Frees the slot at once."""
        self._stack.close()

    def heard(self, played_s: float | None) -> str:
        return self._transcript.until(self._sent_s if played_s is None else min(played_s, self._sent_s))

    async def messages(self) -> AsyncIterator[Message]:
        converter, flags = self._converter, 0
        async for event in self.channel.events():
            match event:
                case Audio():
                    flags |= event.flags  # A frame that only fills the filters passes its flags on.
                    ends_segment = bool(event.flags & IS_EOS)
                    frame = event.pcm, ends_segment, ends_segment and self.channel.stream.audio_complete
                    if converter.is_slow:
                        data = await asyncio.to_thread(converter.convert, *frame)
                    else:
                        data = converter.convert(*frame)
                    if data:
                        self._sent_s = converter.seconds
                        yield {"type": "audio", "data": data, "flags": flags}
                        flags = 0
                case Spoken(text, spoken, start_s, stop_s):
                    start_s, stop_s = converter.time(start_s), converter.time(stop_s)
                    self._transcript.add(text, (start_s + stop_s) / 2)
                    yield {
                        "type": "word",
                        "text": text,
                        "spoken": spoken,
                        "start_s": start_s,
                        "stop_s": stop_s,
                    }
                case Starved():
                    yield {"type": "status", "flags": int(Flag.MISSING_WORDS)}
                case Flushed():
                    yield {"type": "flushed"}
        if data := converter.finish():
            yield {"type": "audio", "data": data, "flags": int(Flag.HAS_PCM | Flag.IS_EOS)}


def _choose_voices(dispatcher: Dispatcher, request: Open) -> list[str | None]:
    if request.model not in (None, dispatcher.model):
        raise RequestError(
            f"unknown model {request.model!r:.200}: this server has {dispatcher.model!r}", "unknown_model"
        )
    if request.voice and request.voices:
        raise RequestError("give voice or voices, not both")
    if len(request.voices) > 1 and dispatcher.library().format.kind == "prefix":
        raise RequestError("this model speaks in one voice at a time")
    return [*request.voices] or [request.voice]


class _Transcript:
    """The latest words that were sent. A word counts as heard once half of it has played."""

    def __init__(self, max_characters: int) -> None:
        self._words: deque[tuple[str, float]] = deque()
        self._room = max_characters

    def add(self, text: str, middle_s: float) -> None:
        self._words.append((text, middle_s))
        self._room -= len(text) + 1
        while self._room < 0:
            self._room += len(self._words.popleft()[0]) + 1

    def until(self, seconds: float) -> str:
        return " ".join(text for text, middle_s in self._words if text and middle_s <= seconds and seconds)
