"""moshi-server's HTTP routes."""

import asyncio
import logging
import platform
from codecs import BOM_UTF8
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ValidationError
from starlette.types import Receive, Scope, Send

from ..engine.config import explain
from ..engine.slots import Sampling
from ..voices.errors import RequestError
from .audio import STREAMING_WAV_HEADER, to_s16le
from .channel import Channel
from .dispatcher import Admission
from .events import Audio
from .routing import body_chunks, check_key, counted, dispatcher_of, refusal, until_first

logger = logging.getLogger(__name__)
router = APIRouter()

ADMISSION = Admission(background=True, max_wait=100)  # moshi-server waits as long.


class SpeechRequest(BaseModel):
    text: str
    voice: str | None = None
    language: str | None = None


@router.get("/api/build_info")
async def build_info(request: Request) -> dict[str, str]:
    """Unmute's health check, so it fails unless the model is ready."""
    dispatcher_of(request).library()
    return {"name": "voxtick", "version": version("voxtick"), "python_version": platform.python_version()}


@router.get("/api/modules_info")
async def modules_info(request: Request) -> list[dict[str, str]]:
    dispatcher = dispatcher_of(request)
    slots = {"used_slots": str(dispatcher.used), "total_slots": str(dispatcher.slots)}
    return [{"type": "py", "path": "/api/tts_streaming", **slots}]


@router.post("/api/tts_streaming")
async def tts_streaming(request: Request) -> Response:
    """Takes JSON `{text, voice}` and streams a WAV file."""
    check_key(request)
    limit = dispatcher_of(request).settings.max_message_bytes
    body = b"".join([chunk async for chunk in body_chunks(request, limit)])
    try:
        return _WavResponse(request, SpeechRequest.model_validate_json(body.removeprefix(BOM_UTF8)))
    except ValidationError as error:
        raise RequestError(f"bad body: {explain(error)}") from None


class _WavResponse(Response):
    """Starts at the first frame, so that an error before it still gets its status code."""

    def __init__(self, request: Request, speech: SpeechRequest) -> None:
        super().__init__()
        self._request = request
        self._dispatcher = dispatcher_of(request)
        self._speech = speech
        self._started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            voice, _ = self._dispatcher.library().or_default(self._speech.voice)
            text = self._dispatcher.settings.moshi_text_options(self._speech.language)
            with (
                counted(self._request),
                self._dispatcher.open([voice], Sampling(), text, ADMISSION) as channel,
            ):
                await channel.add_text(self._speech.text)
                channel.end()
                await until_first(_disconnected(receive), self._speak(channel, send))
        except TimeoutError:
            logger.warning("dropped a client that stopped reading")
        except RequestError as error:
            logger.warning("ended a stream: %r", str(error))
            if not self._started:  # Otherwise the unfinished body tells the client.
                await refusal(error)(scope, receive, send)

    async def _speak(self, channel: Channel, send: Send) -> None:
        async for event in channel.events():
            if isinstance(event, Audio):
                await self._send(send, to_s16le(event.pcm), more=True)
        await self._send(send, b"", more=False)

    async def _send(self, send: Send, data: bytes, more: bool) -> None:
        async with asyncio.timeout(self._dispatcher.settings.send_timeout):
            if not self._started:
                self._started, data = True, STREAMING_WAV_HEADER + data
                await send(
                    {
                        "type": "http.response.start",
                        "status": 200,
                        "headers": [(b"content-type", b"audio/wav")],
                    }
                )
            await send({"type": "http.response.body", "body": data, "more_body": more})


async def _disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
