"""moshi-server's websocket: one stream per connection."""

import asyncio
import logging
from contextlib import suppress

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import BaseModel, ValidationError
from starlette.types import Message

from ..engine.config import explain
from ..engine.slots import Sampling
from ..voices.errors import RequestError
from .channel import Channel
from .moshi_wire import Encoder, Format, InlineVoice, Text, parse
from .routing import check_key, dispatcher_of, refusal, until_first

logger = logging.getLogger(__name__)
router = APIRouter()

CLOSE_OF_CODE = {"overloaded": 1013, "engine_failed": 1011}
CLOSE_POLICY_VIOLATION = 1008
MAX_CLOSE_REASON_BYTES = 123


class Query(BaseModel):
    format: Format = "OggOpus"
    voice: str | None = None
    paced: bool = True


@router.websocket("/api/tts_streaming")
async def tts_streaming(socket: WebSocket) -> None:
    try:
        check_key(socket)
        query, sampling = _parse_query(socket)
    except RequestError as error:
        await socket.send_denial_response(refusal(error))
        return
    with suppress(WebSocketDisconnect):
        await socket.accept()
        try:
            await _Connection(socket, query).serve(sampling)
        except TimeoutError:
            logger.warning("dropped a client that stopped reading")


def _parse_query(socket: WebSocket) -> tuple[Query, Sampling]:
    given = {name: value for name, value in socket.query_params.items() if value}
    sampling = {name: given[name] for name in ("seed", "temperature", "top_k") if name in given}
    # Unmute always asks for 1.5 and has always got the server's value, so honouring it changes its sound.
    if "cfg_alpha" in given and dispatcher_of(socket).settings.honor_cfg_alpha:
        sampling["cfg"] = given["cfg_alpha"]
    try:
        return Query.model_validate(given), Sampling.model_validate(sampling)
    except ValidationError as error:
        raise RequestError(f"bad query: {explain(error)}") from None


class _Connection:
    def __init__(self, socket: WebSocket, query: Query) -> None:
        self._socket = socket
        self._query = query
        self._dispatcher = dispatcher_of(socket)
        self._encoder = Encoder(query.format)

    async def serve(self, sampling: Sampling) -> None:
        try:
            with self._dispatcher.open(self._query.voice, sampling, reserve=True) as channel:
                await self._send(self._encoder.ready(self._voice_warning()))
                await self._send(self._encoder.header())
                await until_first(self._listen(channel), self._speak(channel))
            await self._close(1000, "")
        except RequestError as error:
            logger.warning("ended a stream: %r", str(error))
            await self._send(self._encoder.error(error))
            await self._close(CLOSE_OF_CODE.get(error.code, CLOSE_POLICY_VIOLATION), str(error))

    def _voice_warning(self) -> str | None:
        voice, info = self._query.voice, self._dispatcher.ready_model()
        if voice and not info.has_voice(voice):
            return f"unknown voice {voice[:200]!r}: using {info.default_voice!r}"
        return None

    async def _listen(self, channel: Channel) -> None:
        while (frame := await self._receive(channel))["type"] != "websocket.disconnect":
            message = parse(frame["text"] if frame.get("text") is not None else frame["bytes"])
            if isinstance(message, Text):
                await channel.add_text(message.text)
            elif isinstance(message, InlineVoice):
                channel.stream.set_voice(
                    self._dispatcher.ready_model().inline_voice(message.array()).values[None]
                )
            else:
                channel.end()
            await asyncio.sleep(0)  # A burst of messages must not hold up other streams.
        raise WebSocketDisconnect

    async def _receive(self, channel: Channel) -> Message:
        patience = self._dispatcher.settings.idle_timeout
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    return await self._socket.receive()
            if channel.stream.idle:
                raise RequestError(f"no message came for {patience:g} s", "limit")

    async def _speak(self, channel: Channel) -> None:
        # Unmute plays queued audio only when another message arrives, so a burst would stall it.
        paced = self._encoder.sends_maps and self._query.paced
        async for event in channel.events(self._dispatcher.settings.max_lead if paced else None):
            await self._send(await self._encoder.event(event))
        await self._send(self._encoder.trailer())

    async def _send(self, data: bytes) -> None:
        if data:
            await self._transmit({"type": "websocket.send", "bytes": data})

    async def _close(self, code: int, reason: str) -> None:
        reason = reason.encode(errors="replace")[:MAX_CLOSE_REASON_BYTES].decode(errors="ignore")
        await self._transmit({"type": "websocket.close", "code": code, "reason": reason})

    async def _transmit(self, message: Message) -> None:
        try:
            async with asyncio.timeout(self._dispatcher.settings.send_timeout):
                await self._socket.send(message)
        except RuntimeError as error:  # The server has closed the socket itself, as for an oversized frame.
            raise WebSocketDisconnect from error
