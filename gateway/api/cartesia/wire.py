"""Cartesia's requests and messages, which are the same on its websocket and in its server-sent events."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import Literal

from pydantic import BaseModel, Field

from ....common.errors import RequestError
from ...audio.format import AudioFormat, Encoding
from ...session.contexts import ContextId
from ...session.gateway import Gateway
from ...session.request import Chunk, Output
from ...streams.events import Flushed, Spoken
from ...web.errors import STATUS_OF_CODE
from ..native.wire import SampleRate
from ..vendors.speech import Speech
from ..vendors.wire import Fields, Lenient, Speed, in_base64

ENCODINGS: dict[str, Encoding] = {
    "pcm_s16le": "pcm_s16le",
    "pcm_f32le": "pcm_f32le",
    "pcm_mulaw": "mulaw",
    "pcm_alaw": "alaw",
}
NAMED_SPEEDS = {"slowest": 0.7, "slow": 0.85, "normal": 1, "fast": 1.15, "fastest": 1.3}
PARTIAL = {"done": False, "status_code": 206}


class Voice(Lenient):
    mode: str | None = None
    id: str | None = None  # An embedding has none, and gets the default voice.


class OutputFormat(Lenient):
    container: Literal["raw", "wav", "mp3"] = "raw"
    encoding: Literal["pcm_s16le", "pcm_f32le", "pcm_mulaw", "pcm_alaw", "mp3"] | None = None
    sample_rate: SampleRate = 24_000
    bit_rate: int | None = Field(default=None, gt=0)


class GenerationConfig(Lenient):
    speed: Speed | None = None


class Generation(Lenient):
    transcript: str
    model_id: str | None = None
    voice: Voice | str | None = None
    output_format: OutputFormat = OutputFormat()
    language: str | None = None
    locale: str | None = None
    generation_config: GenerationConfig | None = None
    speed: str | float | None = Field(default=None, description="`slow`, `normal` or `fast`.")
    add_timestamps: bool | None = None
    use_normalized_timestamps: bool | None = None

    def ignored(self) -> Iterator[str]:
        yield from ["speed"] * (self.speed is not None and str(self.speed).lower() not in NAMED_SPEEDS)
        yield from super().ignored()

    def speech(self, gateway: Gateway) -> Speech:
        voice = self.voice.id if isinstance(self.voice, Voice) else self.voice
        return Speech(*gateway.foreign_names.choose(self.model_id, voice), self.locale or self.language)

    def format(self, may_be_file: bool = False) -> AudioFormat:
        asked, config = self.output_format, self.generation_config
        if asked.container != "raw" and not may_be_file:
            raise RequestError(f"only /tts/bytes has the container {asked.container}: ask for raw")
        encoding = "mp3" if asked.container == "mp3" else ENCODINGS.get(asked.encoding or "pcm_s16le")
        if encoding is None:
            raise RequestError("the encoding mp3 needs the container mp3")
        speed = (config and config.speed) or NAMED_SPEEDS.get(str(self.speed).lower(), 1)
        return AudioFormat(encoding, asked.sample_rate, speed, asked.bit_rate)


class Translation:
    """Of one context's output."""

    def __init__(self, id: ContextId | None, generation: Generation) -> None:
        self._id, self._flush_id = id, 1
        self._has_times, self._is_normalized = generation.add_timestamps, generation.use_normalized_timestamps

    def messages(self, outputs: list[Output]) -> list[Fields]:
        return [fields | {"context_id": self._id} for fields in map(self._message, outputs) if fields]

    def _message(self, output: Output) -> Fields | None:
        flush = PARTIAL | {"flush_id": self._flush_id}
        if isinstance(output, Chunk):
            return {"type": "chunk", "data": in_base64(output.data), "step_time": 0} | flush
        if isinstance(output, Flushed):
            self._flush_id += 1
            return {"type": "flush_done", "flush_done": True} | flush
        if not (isinstance(output, Spoken) and self._has_times):
            return None
        word = output.spoken if self._is_normalized else output.text
        times = {"words": [word], "start": [output.start_s], "end": [output.stop_s]}
        return {"type": "timestamps", "word_timestamps": times} | flush if word else None


class CartesiaError(BaseModel):
    error_code: str
    title: str
    message: str
    error: str = Field(description="The message again, for older clients.")


def error_body(error: RequestError, status: int) -> CartesiaError:
    title = HTTPStatus(status).phrase
    return CartesiaError(error_code=error.code, title=title, message=str(error), error=str(error))


def last_message(id: ContextId | None, error: RequestError | None = None) -> Fields:
    if error is None:
        return {"type": "done", "done": True, "status_code": 200, "context_id": id}
    status = STATUS_OF_CODE[error.code]
    # LiveKit looks at `done` first, and would take an error that has it for success.
    fields = {"type": "error", "done": False, "status_code": status, "context_id": id}
    return fields | error_body(error, status).model_dump()
