"""Cartesia's routes."""

from typing import Any

from fastapi import APIRouter, Request, Response, WebSocket
from pydantic import BaseModel, ConfigDict, Field

from ...session.request import Output
from ...session.session import Session
from ...web.access import KEY
from ...web.audio_body import EVENT_STREAM, AudioBody, server_sent_event
from ...web.bodies import read_json, read_query
from ...web.dialect import Dialect, KeyPlaces, gateway_of
from ...web.openapi import EXAMPLE_TEXT, audio_responses, error_responses, json_body
from ...web.sockets import serve_socket
from ..vendors.voice_list import Voice, one_voice, voice_list
from ..vendors.wire import ignored_header
from .socket import CartesiaSocket
from .wire import CartesiaError, Generation, Translation, error_body, last_message

router = APIRouter(tags=["Cartesia"], responses=error_responses(CartesiaError))
DIALECT = Dialect(router, KeyPlaces(headers=("x-api-key",), query=("access_token",)), error_body)


class BytesRequest(Generation):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"transcript": EXAMPLE_TEXT, "output_format": {"container": "wav"}}]}
    )


class EventsRequest(Generation):
    context_id: str | None = Field(default=None, max_length=256)


class _Events(AudioBody):
    def __init__(self, asked: EventsRequest) -> None:
        super().__init__(asked.format())
        self.media_type = EVENT_STREAM
        self._id, self._translation = asked.context_id, Translation(asked.context_id, asked)

    def translate(self, outputs: list[Output]) -> list[bytes]:
        return [server_sent_event(each, each["type"]) for each in self._translation.messages(outputs)]

    def ending(self, session: Session) -> bytes:
        return server_sent_event(last_message(self._id), "done")


@router.websocket("/tts/websocket")
async def cartesia_socket(socket: WebSocket) -> None:
    await serve_socket(socket, CartesiaSocket)


@router.post(
    "/tts/bytes",
    dependencies=KEY,
    response_class=Response,
    responses=audio_responses("audio/pcm", "audio/wav", "audio/mpeg"),
    openapi_extra=json_body(BytesRequest),
)
async def cartesia_bytes(request: Request) -> Response:
    asked = await read_json(request, BytesRequest)
    is_wav = asked.output_format.container == "wav"
    return _respond(request, asked, AudioBody(asked.format(may_be_file=True), is_wav, is_whole=is_wav))


@router.post(
    "/tts/sse",
    dependencies=KEY,
    response_class=Response,
    responses=audio_responses(EVENT_STREAM),
    openapi_extra=json_body(EventsRequest),
)
async def cartesia_events(request: Request) -> Response:
    asked = await read_json(request, EventsRequest)
    return _respond(request, asked, _Events(asked))


def _respond(request: Request, asked: Generation, body: AudioBody) -> Response:
    speech = asked.speech(gateway_of(request))
    return speech.as_response(request, asked.transcript, body, ignored_header(asked))


class Page(BaseModel):
    limit: int = Field(default=100, ge=1)
    starting_after: str | None = None
    ending_before: str | None = None
    q: str | None = None

    def of(self, voices: list[Voice]) -> dict[str, Any]:
        """The SDK asks for more until a page is empty."""
        after, before = self.starting_after or "", self.ending_before
        voices = [each for each in voices if each["name"] > after and (not before or each["name"] < before)]
        page = voices[-self.limit :] if before and not after else voices[: self.limit]
        has_more = len(voices) > len(page)
        next_page = page[-1]["name"] if has_more else None
        return {"data": list(map(_describe, page)), "has_more": has_more, "next_page": next_page}


@router.get("/voices", dependencies=KEY)
@router.get("/voices/", dependencies=KEY, include_in_schema=False)
async def cartesia_voices(request: Request) -> Response:
    """It takes `limit`, `starting_after`, `ending_before` and `q`."""
    page = read_query(request.query_params, Page)
    return await voice_list(request, page.of, page.q)


@router.get("/voices/{id:path}", dependencies=KEY)
async def cartesia_voice(request: Request, id: str) -> Response:
    return await one_voice(request, id, _describe)


def _describe(voice: Voice) -> dict[str, Any]:
    name, locale = voice["name"], voice["language"]
    return {
        "id": name,
        "name": name,
        "description": "",
        "tagline": "",
        "language": locale and locale.partition("-")[0],
        "locales": [{"locale": locale, "is_native": True}] if locale else [],
        "created_at": "1970-01-01T00:00:00Z",  # Version 2 of the SDK requires a date.
        "is_owner": True,
        "access": "private",
        "visibility": "owner",
    }
