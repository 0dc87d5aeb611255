"""`/v1/models/{name}/invoke`: a text in, and a WAV file out."""

from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import ConfigDict, Field, StrictInt, model_validator

from ...common.errors import RequestError
from ...engine.interface.slots import Sampling
from ...voices.formats import Prepared
from ..models.loaded import LoadedModel
from ..web.access import KEY
from ..web.audio_body import AudioBody
from ..web.bodies import read_json
from ..web.dialect import gateway_of
from ..web.openapi import audio_responses, error_responses, json_body
from ..web.speech_response import SpeechResponse

router = APIRouter(tags=["speech"], dependencies=KEY)

HEADERS = {"content-disposition": "attachment; filename=audio.wav"}
Codebook = Annotated[list[StrictInt], Field(fail_fast=True)]


class InvokeRequest(Sampling):
    """A `null` is the default. An unknown field is an error, as is one that the model cannot honour."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"text": "Hello there.", "seed": 1}]})

    text: str = Field(min_length=1)
    speaker: str | None = Field(default=None, description="A voice's name.")
    language: str | None = None
    max_new_tokens: int = Field(default=0, ge=0, description="The most frames of 80 ms. 0 is no limit.")
    prompt_tokens: Annotated[list[Codebook], Field(fail_fast=True, max_length=64)] | None = Field(
        default=None,
        description="Speech to continue in the same voice: its frames of codes, for each codebook.",
    )
    prompt_text: str | None = Field(default=None, description="No model here reads a prompt's transcript.")
    use_g2p: bool | None = Field(default=None, description="Only as the model does anyway.")
    stream: bool = Field(default=False, description="Send the audio as it is made, with no length.")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return (
            {key: value for key, value in data.items() if value is not None}
            if isinstance(data, dict)
            else data
        )


@router.post(
    "/v1/models/{name}/invoke",
    response_class=Response,
    responses=error_responses() | audio_responses("audio/wav"),
    openapi_extra=json_body(InvokeRequest),
)
async def invoke(request: Request, name: str) -> Response:
    """Answers with a WAV file. Invocations share the batch. On a CPU, the same seed gives the same speech."""
    body, gateway = await read_json(request, InvokeRequest), gateway_of(request)
    model = gateway.models.find(name)
    model.check_speaks()
    settings = body.model_dump(include=set(Sampling.model_fields), exclude_unset=True)
    refused = sorted(settings.keys() - model.info.settings)
    refused += ["prompt_tokens"] * (body.prompt_tokens is not None and not model.info.takes_prompt_tokens)
    refused += ["prompt_text"] * bool(body.prompt_text)
    refused += ["use_g2p"] * (body.use_g2p not in (None, model.info.reads_phonemes))
    if refused:
        raise RequestError(f"the model {model.name!r} cannot honour {', '.join(refused)}: leave that out")
    return SpeechResponse(
        request,
        model,
        body.text,
        gateway.settings.text_options(body.language),
        AudioBody.of_type("wav", is_whole=not body.stream),
        HEADERS,
        voices=_voices(model, body),
        sampling=Sampling(**settings),
        max_frames=body.max_new_tokens or None,
    )


def _voices(model: LoadedModel, body: InvokeRequest) -> list[str | None] | Prepared:
    if body.prompt_tokens is None:
        return [body.speaker]
    if body.speaker:
        raise RequestError("give speaker or prompt_tokens, not both")
    try:
        return model.info.voices.prompt(body.prompt_tokens)
    except RequestError as error:
        raise RequestError(f"bad body: prompt_tokens: {error}") from None
