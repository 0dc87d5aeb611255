"""Deepgram's settings, which are in the query, and its errors."""

from typing import Literal

from pydantic import BaseModel, Field

from ....common.errors import RequestError
from ...audio.format import AnyEncoding, AudioFormat
from ...session.gateway import Gateway
from ..native.wire import SampleRate
from ..vendors.speech import Speech
from ..vendors.wire import Lenient, Speed

MAX_HEADER_CHARACTERS = 500
Name = Literal["linear16", "mulaw", "alaw", "mp3", "opus", "flac", "aac"]
ENCODINGS: dict[Name, tuple[AnyEncoding, int]] = {  # with the usual rate of each
    "linear16": ("pcm_s16le", 24_000),
    "mulaw": ("mulaw", 8000),
    "alaw": ("alaw", 8000),
    "mp3": ("mp3", 22_050),
    "opus": ("opus", 48_000),
    "flac": ("flac", 48_000),
    "aac": ("aac", 22_050),
}
UNCOMPRESSED = ("linear16", "mulaw", "alaw")


class Query(Lenient):
    model: str | None = None
    encoding: Name | None = None
    container: Literal["none", "wav", "ogg"] | None = None
    sample_rate: SampleRate | None = None
    bit_rate: int | None = Field(default=None, gt=0)
    speed: Speed = 1

    def speech(self, gateway: Gateway) -> Speech:
        return Speech(*gateway.foreign_names.choose_by_one_name(self.model))

    def format(self, encoding: Name) -> AudioFormat:
        ours, usual_rate = ENCODINGS[encoding]
        return AudioFormat(ours, self.sample_rate or usual_rate, self.speed, self.bit_rate)


class DeepgramError(BaseModel):
    err_code: str
    err_msg: str


def error_body(error: RequestError, status: int = 0) -> DeepgramError:
    return DeepgramError(err_code=error.code, err_msg=str(error))


def error_headers(error: RequestError) -> dict[str, str]:
    """Pipecat shows this when a websocket is refused."""
    return {"dg-error": as_header(str(error))}


def as_header(text: str) -> str:
    return text.encode("unicode_escape").decode()[:MAX_HEADER_CHARACTERS].strip()
