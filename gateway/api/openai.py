"""OpenAI's speech route."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from ..engine.slots import Sampling
from ..voices.errors import RequestError
from .access import KEY
from .routing import OPENAI_ROUTE, OpenAIError, errors, gateway_of, read_json, takes
from .speech_response import EVENT_STREAM, MEDIA_TYPES, Format, Speech, SpeechResponse, gives

router = APIRouter(tags=["speech"], dependencies=KEY)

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
    response_format: Format | None = Field(default=None, description="Default: `mp3`.")
    stream_format: Literal["audio", "sse"] | None = None
    speed: float | None = Field(default=None, ge=0.25, le=4)
    instructions: str | None = Field(default=None, description="Ignored, as by `tts-1`.")
    language: str | None = Field(default=None, description="Not OpenAI's. For reading numbers.")
    seed: int | None = Field(default=None, ge=0, lt=2**64, description="Not OpenAI's.")


@router.post(
    OPENAI_ROUTE,
    response_class=Response,
    responses=errors(OpenAIError) | gives(*MEDIA_TYPES.values(), EVENT_STREAM),
    openapi_extra=takes(SpeechRequest),
)
async def speech(request: Request) -> Response:
    """OpenAI's names for models and voices stand for the server's defaults."""
    body, gateway = await read_json(request, SpeechRequest), gateway_of(request)
    is_alias = f"{body.model}-".startswith(MODEL_PREFIXES) and body.model not in gateway.models.current
    model = gateway.models.find(None if is_alias else body.model or None)
    if isinstance(voice := body.voice, dict) and (voice := voice.get("id")) is None:
        raise RequestError("bad body: voice has no id", field="voice")
    if voice and voice.lower() in VOICES and not model.library().catalog.find(voice):
        voice = None
    speech = Speech(
        model,
        body.input,
        gateway.settings.text_options(body.language),
        [voice],
        Sampling(seed=body.seed),
        body.response_format or "mp3",
        body.speed or 1.0,
        as_events=body.stream_format == "sse",
        # Not an error, because OpenAI's own agent library sends instructions unasked.
        headers={"x-voxtick-ignored": "instructions"} if body.instructions else {},
    )
    return SpeechResponse(request, speech)
