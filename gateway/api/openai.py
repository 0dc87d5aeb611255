"""OpenAI's speech route, and the lists that servers like it have."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from ...common.errors import RequestError
from ...common.turns import TimeShare
from ...engine.interface.slots import SAMPLE_RATE, Sampling
from ..models.loaded import LoadedModel
from ..session.gateway import Gateway
from ..session.session import Session
from ..text.pronunciations import Pronunciations, Respellings
from ..web.access import KEY
from ..web.audio_body import EVENT_STREAM, MEDIA_TYPES, AudioBody, FileType, server_sent_event
from ..web.bodies import read_json
from ..web.dialect import gateway_of
from ..web.openapi import audio_responses, error_responses, json_body
from ..web.speech_response import SpeechResponse
from .models import describe
from .native.wire import SampleRate
from .vendors.voice_list import Voice, voice_list
from .vendors.wire import Lenient, Seed, ignored_header, in_base64

# Each stands for the server's default, unless something has that very name.
MODEL_PREFIXES = ("tts-1-", "gpt-4o-mini-tts-")
VOICES = (
    *("alloy", "ash", "ballad", "cedar", "coral", "echo", "fable"),
    *("marin", "nova", "onyx", "sage", "shimmer", "verse"),
)


class SpeechRequest(Lenient):
    """The header `x-voxtick-ignored` names the fields that had no effect."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"input": "Hello there.", "voice": "alloy"}]})

    input: str = Field(min_length=1)
    model: str | None = None
    voice: str | dict[str, str] | None = Field(default=None, description='A name, or `{"id": name}`.')
    response_format: FileType | None = Field(default=None, description="Default: `mp3`.")
    stream_format: Literal["audio", "sse"] | None = None
    speed: float | None = Field(default=None, ge=0.25, le=4)
    # Not an error, because OpenAI's own agent library sends instructions unasked.
    instructions: str | None = Field(default=None, description="Ignored, as by `tts-1`.")
    language: str | None = Field(default=None, description="Not OpenAI's. For reading numbers.")
    seed: Seed | None = Field(default=None, description="Not OpenAI's.")
    sample_rate: SampleRate | None = Field(default=None, description="Not OpenAI's. Default: 24000.")
    pronunciations: Respellings | None = Field(default=None, description="Not OpenAI's.")
    voices: list[str] | None = Field(
        default=None, max_length=2, description="Not OpenAI's. For a dialogue, in place of `voice`."
    )
    background: bool | None = Field(
        default=None, description="Not OpenAI's. Default: a short text is live if there is room."
    )
    stream: bool | None = Field(default=None, description="Not OpenAI's. `false` gives a whole file.")

    def ignored(self) -> Iterator[str]:
        yield from ["instructions"] * bool(self.instructions)
        yield from ["voice"] * bool(self.voice and self.voices)  # The SDK insists on one.
        yield from super().ignored()

    def voice_names(self) -> list[str | None]:
        if isinstance(voice := self.voice, dict) and (voice := voice.get("id")) is None:
            raise RequestError("bad body: voice has no id", field="voice")
        return [*(self.voices or [voice])]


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


router = APIRouter(tags=["speech"], dependencies=KEY, responses=error_responses(OpenAIError))


class _ServerSentEvents(AudioBody):
    def __init__(self, audio: AudioBody, text: str) -> None:
        super().__init__(audio.format, audio.is_wav, audio.is_whole)
        self.media_type, self._words = EVENT_STREAM, len(text.split())

    def wrap(self, data: bytes) -> bytes:
        return server_sent_event({"type": "speech.audio.delta", "audio": in_base64(data)})

    def ending(self, session: Session) -> bytes:
        words, frames = self._words, session.frames
        usage = {"input_tokens": words, "output_tokens": frames, "total_tokens": words + frames}
        return server_sent_event({"type": "speech.audio.done", "usage": usage})


@router.post(
    "/v1/audio/speech",
    response_class=Response,
    responses=audio_responses(*MEDIA_TYPES.values(), EVENT_STREAM),
    openapi_extra=json_body(SpeechRequest),
)
async def speech(request: Request) -> Response:
    """OpenAI's names for models and voices stand for the server's defaults."""
    body, gateway = await read_json(request, SpeechRequest), gateway_of(request)
    options = gateway.settings.text_options(body.language)
    if body.pronunciations:  # This comes first, since a model may be unloaded between its steps.
        steps = Pronunciations.of_client(body.pronunciations, options.pronunciations)
        options = replace(options, pronunciations=await TimeShare(gateway.shared.turns).complete(steps))
    chosen = [_choose(gateway, body.model, name) for name in body.voice_names()]
    model, voices = chosen[0][0], [voice for _, voice in chosen]
    model.check_speakers(len(voices))
    return SpeechResponse(
        request,
        model,
        body.input,
        replace(options, dialogue=len(voices) > 1),
        _audio_body(body),
        ignored_header(body),
        body.background,
        voices=voices,
        sampling=Sampling(seed=body.seed),
    )


def _choose(gateway: Gateway, model: str | None, voice: str | None) -> tuple[LoadedModel, str | None]:
    """OpenAI has few names, so any other unknown one is a mistake, and is left to fail."""
    names = gateway.foreign_names
    if model and not (f"{model}-".startswith(MODEL_PREFIXES) or names.has_alias(model)):
        gateway.models.find(model)
    if voice and not (voice.lower() in VOICES or names.has_alias(voice)):
        return names.with_our_voice(model, voice), voice
    return names.choose(model, voice)


def _audio_body(body: SpeechRequest) -> AudioBody:
    audio = AudioBody.of_type(
        body.response_format or "mp3", body.sample_rate or SAMPLE_RATE, body.speed or 1, body.stream is False
    )
    return _ServerSentEvents(audio, body.input) if body.stream_format == "sse" else audio


@router.get("/v1/audio/voices")
async def audio_voices(request: Request) -> Response:
    """`{voices: [{id, name, ...}]}`, with the same list as `data`. It takes the query `model`."""
    return await voice_list(request, lambda voices: _listing("voices", list(map(_with_id, voices))))


@router.get("/v1/audio/models")
async def audio_models(request: Request) -> dict[str, Any]:
    """`{models: [{id, name, ...}]}`, with the same list as `data`. Codecs are left out."""
    gateway = gateway_of(request)
    speaking = [model for model in gateway.models.current.values() if not model.info.codes]
    return _listing("models", [describe(gateway, model).model_dump() for model in speaking])


def _with_id(voice: Voice) -> Voice:
    return {"id": voice["name"]} | voice


def _listing(kind: str, entries: list[dict[str, Any]]) -> dict[str, Any]:
    """Clients differ in the key that they read."""
    return {"object": "list", kind: entries, "data": entries}
