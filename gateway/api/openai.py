"""OpenAI's speech route."""

import base64
import json
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from ...common.errors import RequestError
from ...engine.interface.slots import Sampling
from ..web.access import KEY
from ..web.bodies import read_json
from ..web.dialect import gateway_of
from ..web.openapi import audio_responses, error_responses, json_body
from ..web.speech_response import MEDIA_TYPES, AudioBody, FileType, SpeechResponse

router = APIRouter(tags=["speech"], dependencies=KEY)

EVENT_STREAM = "text/event-stream"
# Each stands for the server's default, unless something has that very name.
MODEL_PREFIXES = ("tts-1-", "gpt-4o-mini-tts-")
VOICES = (
    *("alloy", "ash", "ballad", "cedar", "coral", "echo", "fable"),
    *("marin", "nova", "onyx", "sage", "shimmer", "verse"),
)


class SpeechRequest(BaseModel):
    model_config = ConfigDict(
        allow_inf_nan=False, json_schema_extra={"examples": [{"input": "Hello there.", "voice": "alloy"}]}
    )

    input: str = Field(min_length=1)
    model: str | None = None
    voice: str | dict[str, str] | None = Field(default=None, description='A name, or `{"id": name}`.')
    response_format: FileType | None = Field(default=None, description="Default: `mp3`.")
    stream_format: Literal["audio", "sse"] | None = None
    speed: float | None = Field(default=None, ge=0.25, le=4)
    instructions: str | None = Field(default=None, description="Ignored, as by `tts-1`.")
    language: str | None = Field(default=None, description="Not OpenAI's. For reading numbers.")
    seed: int | None = Field(default=None, ge=0, lt=2**64, description="Not OpenAI's.")


class OpenAIErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str


class OpenAIError(BaseModel):
    error: OpenAIErrorDetail


def error_body(error: RequestError, status: int) -> OpenAIError:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return OpenAIError(
        error=OpenAIErrorDetail(message=str(error), type=kind, param=error.field, code=error.code)
    )


class _ServerSentEvents(AudioBody):
    def __init__(self, type: FileType, speed: float, text: str) -> None:
        super().__init__(type, speed=speed)
        self.media_type, self._words = EVENT_STREAM, len(text.split())

    def wrap(self, data: bytes) -> bytes:
        return _event(type="speech.audio.delta", audio=base64.b64encode(data).decode())

    def ending(self, frames: int) -> bytes:
        usage = {"input_tokens": self._words, "output_tokens": frames, "total_tokens": self._words + frames}
        return _event(type="speech.audio.done", usage=usage)


def _event(**message: object) -> bytes:
    return f"data: {json.dumps(message)}\n\n".encode()


@router.post(
    "/v1/audio/speech",
    response_class=Response,
    responses=error_responses(OpenAIError) | audio_responses(*MEDIA_TYPES.values(), EVENT_STREAM),
    openapi_extra=json_body(SpeechRequest),
)
async def speech(request: Request) -> Response:
    """OpenAI's names for models and voices stand for the server's defaults."""
    body, gateway = await read_json(request, SpeechRequest), gateway_of(request)
    is_alias = f"{body.model}-".startswith(MODEL_PREFIXES) and body.model not in gateway.models.current
    model = gateway.models.find(None if is_alias else body.model or None)
    if isinstance(voice := body.voice, dict) and (voice := voice.get("id")) is None:
        raise RequestError("bad body: voice has no id", field="voice")
    if voice and voice.lower() in VOICES and not model.voices.library.catalog.find(voice):
        voice = None
    type, speed = body.response_format or "mp3", body.speed or 1.0
    is_sse = body.stream_format == "sse"
    return SpeechResponse(
        request,
        model,
        body.input,
        gateway.settings.text_options(body.language),
        _ServerSentEvents(type, speed, body.input) if is_sse else AudioBody(type, speed=speed),
        # Not an error, because OpenAI's own agent library sends instructions unasked.
        headers={"x-voxtick-ignored": "instructions"} if body.instructions else {},
        voices=[voice],
        sampling=Sampling(seed=body.seed),
    )
