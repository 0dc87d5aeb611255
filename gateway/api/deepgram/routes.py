"""Deepgram's `/v1/speak`, over HTTP and as a websocket."""

from collections.abc import Iterable

from fastapi import APIRouter, Request, Response, WebSocket
from fastapi.requests import HTTPConnection
from pydantic import Field

from ....common.errors import RequestError
from ...web.access import KEY
from ...web.audio_body import MEDIA_TYPES, AudioBody
from ...web.bodies import read_body, read_json, read_query
from ...web.dialect import Dialect, KeyPlaces, gateway_of
from ...web.openapi import audio_responses, error_responses, json_body
from ...web.sockets import serve_socket
from ..vendors.wire import Lenient, ignored_header
from .socket import DeepgramSocket
from .wire import UNCOMPRESSED, DeepgramError, Name, Query, as_header, error_body, error_headers

router = APIRouter(tags=["Deepgram"], responses=error_responses(DeepgramError))

# A browser cannot set a websocket's headers, so it offers one of these as a subprotocol, and then its key.
SCHEMES = ("token", "bearer")
ENCODING_OF_CONTAINER: dict[str | None, Name] = {"wav": "linear16", "none": "linear16", "ogg": "opus"}


def _keys(connection: HTTPConnection) -> Iterable[bytes]:
    yield from KeyPlaces(schemes=SCHEMES)(connection)
    yield from (each.encode() for each in connection.scope.get("subprotocols", ())[1:2])


DIALECT = Dialect(router, _keys, error_body, error_headers)


class SpeakRequest(Lenient):
    text: str = Field(min_length=1)


class _ChunkedBody(AudioBody):
    """It never gets a `content-length`, since versions 3 and 4 of the SDK need `transfer-encoding`."""

    @property
    def is_bare(self) -> bool:
        return False


@router.websocket("/v1/speak")
async def deepgram_socket(socket: WebSocket) -> None:
    scheme = next((each for each in socket.scope["subprotocols"] if each.lower() in SCHEMES), None)
    await serve_socket(socket, DeepgramSocket, scheme)


@router.post(
    "/v1/speak",
    dependencies=KEY,
    response_class=Response,
    responses=audio_responses(*MEDIA_TYPES.values()),
    openapi_extra=json_body(SpeakRequest),
)
async def deepgram_speak(request: Request) -> Response:
    """The query has `model`, which names the voice, `encoding`, `container`, `sample_rate` and `speed`."""
    if request.headers.get("content-type", "").startswith("text/plain"):
        asked = SpeakRequest.model_construct(text=await read_body(request, _as_text))
    else:
        asked = await read_json(request, SpeakRequest)
    query = read_query(request.query_params, Query)
    if request.query_params.get("callback"):
        raise RequestError("bad query: this server calls nobody back: leave out callback")
    speech = query.speech(gateway_of(request))
    voice = as_header(speech.model.voices.library.find(speech.voice).name)
    headers = {"dg-model-name": voice, "dg-model-uuid": voice, "dg-char-count": str(len(asked.text))}
    headers |= ignored_header(query, asked)
    return speech.as_response(request, asked.text, _audio_body(query), headers, "dg-request-id")


def _as_text(data: bytes) -> str:
    return data.decode(errors="replace")


def _audio_body(query: Query) -> AudioBody:
    encoding = query.encoding or ENCODING_OF_CONTAINER.get(query.container, "mp3")
    usual = "wav" if encoding in UNCOMPRESSED else "ogg" if encoding == "opus" else "none"
    if query.container not in (None, "none", usual):
        raise RequestError(f"bad query: the container {query.container} cannot hold {encoding}")
    is_wav = (query.container or usual) == "wav"
    return _ChunkedBody(query.format(encoding), is_wav, is_whole=is_wav)
