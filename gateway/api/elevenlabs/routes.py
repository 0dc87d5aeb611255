"""ElevenLabs' routes for speech. A voice's name may have slashes, so the longest paths come first."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response, WebSocket
from pydantic import Field

from ....common.errors import RequestError
from ...audio.format import AudioFormat
from ...web.access import KEY
from ...web.audio_body import AudioBody
from ...web.bodies import read_json, read_query
from ...web.dialect import Dialect, KeyPlaces, gateway_of
from ...web.openapi import audio_responses, error_responses, json_body
from ...web.sockets import serve_socket
from ..vendors.speech import Speech
from ..vendors.wire import Lenient, Seed, ignored_header
from . import lists
from .socket import MultiStreamSocket, SingleStreamSocket, keys_in_message
from .timed_bodies import TimedLines, TimedObject
from .wire import KEY_HEADER, ElevenLabsError, Query, VoiceSettings, error_body

router = APIRouter(tags=["ElevenLabs"], responses=error_responses(ElevenLabsError))
DIALECT = Dialect(router, KeyPlaces(headers=(KEY_HEADER,), query=(KEY_HEADER, "xi_api_key")), error_body)
lists.add_routes(router)

SPEECH = "/v1/text-to-speech/{voice:path}"
MAX_TIMED_CHARACTERS = 40_000  # as many as ElevenLabs takes
AUDIO = ("audio/mpeg", "audio/pcm", "audio/wav", "audio/ogg")


class ConvertRequest(Lenient):
    text: str = Field(min_length=1)
    model_id: str | None = None
    language_code: str | None = None
    seed: Seed | None = None
    voice_settings: VoiceSettings | None = None


def _speech_route(ending: str, *media_types: str) -> Callable[[Any], Any]:
    return router.post(
        SPEECH + ending,
        dependencies=KEY,
        response_class=Response,
        responses=audio_responses(*media_types),
        openapi_extra=json_body(ConvertRequest),
    )


@router.websocket(f"{SPEECH}/multi-stream-input")
async def elevenlabs_contexts(socket: WebSocket, voice: str) -> None:
    await serve_socket(socket, partial(MultiStreamSocket, voice), keys_in_message=keys_in_message)


@router.websocket(f"{SPEECH}/stream-input")
async def elevenlabs_socket(socket: WebSocket, voice: str) -> None:
    await serve_socket(socket, partial(SingleStreamSocket, voice), keys_in_message=keys_in_message)


@_speech_route("/stream/with-timestamps", "application/json")
async def elevenlabs_stream_with_times(request: Request, voice: str) -> Response:
    return await _respond(request, voice, TimedLines)


@_speech_route("/with-timestamps", "application/json")
async def elevenlabs_convert_with_times(request: Request, voice: str) -> Response:
    return await _respond(request, voice, TimedObject)


@_speech_route("/stream", *AUDIO)
async def elevenlabs_stream(request: Request, voice: str) -> Response:
    return await _respond(request, voice, lambda _, format, is_wav: AudioBody(format, is_wav))


@_speech_route("", *AUDIO)
async def elevenlabs_convert(request: Request, voice: str) -> Response:
    """The query has `output_format`."""
    return await _respond(request, voice, lambda _, format, is_wav: AudioBody(format, is_wav, is_wav))


async def _respond(
    request: Request, voice: str, make_body: Callable[[str, AudioFormat, bool], AudioBody]
) -> Response:
    asked, query = await read_json(request, ConvertRequest), read_query(request.query_params, Query)
    body = make_body(asked.text, query.format(asked.voice_settings), query.is_wav)
    if not body.is_bare and len(asked.text) > MAX_TIMED_CHARACTERS:
        raise RequestError(f"a text with times may have at most {MAX_TIMED_CHARACTERS} characters", "limit")
    model, own_voice = gateway_of(request).foreign_names.choose(asked.model_id, voice)
    speech = Speech(model, own_voice, asked.language_code, asked.seed)
    return speech.as_response(request, asked.text, body, ignored_header(query, asked), "request-id")
