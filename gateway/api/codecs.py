"""`/v1/models/{name}/encode` and `/decode`, for a codec."""

from functools import partial
from typing import BinaryIO

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, SkipValidation
from starlette.requests import ClientDisconnect

from ...common.errors import RequestError
from ...common.event_loop import until_first
from ...voices.audio_file import read_audio
from ...voices.recording import Prefix, Recording
from ..streams.code_input import CodeOptions
from ..web.access import KEY
from ..web.audio_body import MEDIA_TYPES, AudioBody, FileType
from ..web.bodies import disconnected, read_json, uploaded_file
from ..web.dialect import gateway_of
from ..web.openapi import FILE_BODY, audio_responses, error_responses, json_body
from ..web.speech_response import SpeechResponse
from .native.wire import IdOffset, SampleRate

router = APIRouter(prefix="/v1/models/{name}", tags=["codecs"], dependencies=KEY, responses=error_responses())


class Encoded(BaseModel):
    codes: list[list[int]] = Field(description="For each codebook, its frames.")


class DecodeRequest(BaseModel):
    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"codes": [[1], [2], [3], [4]]}]}
    )

    # The codec checks them, and says where a fault is.
    codes: SkipValidation[list[list[int]] | list[int]] = Field(
        description="For each codebook, its frames. Or flat ids."
    )
    id_offset: IdOffset | None = None
    response_format: FileType | None = Field(default=None, description="Default: `wav`.")
    sample_rate: SampleRate | None = Field(default=None, description="Default: the codec's.")


@router.post("/encode", response_model=Encoded, openapi_extra=FILE_BODY)
async def encode(request: Request, name: str) -> Response:
    """The body is an audio file. The answer is a body for `/decode`."""
    gateway = gateway_of(request)
    gateway.models.find(name).code_format()  # before the upload
    results: list[Prefix] = []

    async def work(body: BinaryIO) -> None:
        model = gateway.models.find(name)  # It may have been replaced meanwhile.
        read = partial(_read, body, model.code_format().sample_rate, gateway.settings.max_encode)
        results.append(await model.clips.encode(read))

    with gateway.counting_socket():
        async with uploaded_file(request) as body:
            await until_first(work(body), disconnected(request.receive), gateway.drain.fail_when_over())
    if not results:
        raise ClientDisconnect
    return JSONResponse({"codes": results[0].codes.T.tolist()})


@router.post(
    "/decode",
    response_class=Response,
    responses=audio_responses(*MEDIA_TYPES.values()),
    openapi_extra=json_body(DecodeRequest),
)
async def decode(request: Request, name: str) -> Response:
    """Streams the audio. It shares the batch with other streams."""
    body, model = await read_json(request, DecodeRequest), gateway_of(request).models.find(name)
    format = model.code_format()
    if not isinstance(body.codes, list):
        raise RequestError("bad body: codes must be a list")
    frames = format.clip(body.codes, body.id_offset)
    if not len(frames):
        raise RequestError("bad body: it has no codes")
    audio = AudioBody.of_type(body.response_format or "wav", body.sample_rate or format.sample_rate)
    return SpeechResponse(request, model, frames, CodeOptions(format), audio)


def _read(body: BinaryIO, rate: int, limit: float) -> Recording:
    try:
        pcm = read_audio(body, rate, limit + 1)
    except RequestError as error:
        raise RequestError(f"cannot encode the body: {error}") from None
    if len(pcm) > limit * rate:
        raise RequestError(
            f"the audio is longer than {limit:g} s: cut it, or use voxtick codec encode", "limit"
        )
    return Recording(pcm)
