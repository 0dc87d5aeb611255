"""Sends one session's audio as an HTTP response, for any dialect."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from ...common.errors import RequestError
from ...engine.interface.slots import SAMPLE_RATE
from ..audio.encoding import streaming_wav_header
from ..audio.format import AudioFormat
from ..models.admission import Admission
from ..models.loaded import LoadedModel
from ..session.connection import Connection, Message
from ..session.request import Chunk, Output, StreamRequest
from ..session.session import Session
from ..streams.stream import InputOptions
from .bodies import disconnected
from .dialect import gateway_of, route_of
from .errors import refusal

MAX_WAIT_SECONDS = 100  # moshi-server waits as long.
FileType = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]
MEDIA_TYPES: dict[FileType, str] = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}


class AudioBody:
    """An audio file as it is made. A dialect with an envelope for the bytes overrides `wrap` and `ending`."""

    def __init__(self, type: FileType = "wav", rate: int = SAMPLE_RATE, speed: float = 1) -> None:
        self.format = AudioFormat("pcm_s16le" if type == "wav" or type == "pcm" else type, rate, speed)
        self.media_type = MEDIA_TYPES[type]
        self._header = streaming_wav_header(rate) if type == "wav" else b""

    def translate(self, outputs: list[Output]) -> list[bytes]:
        if not (data := b"".join(output.data for output in outputs if isinstance(output, Chunk))):
            return []
        header, self._header = self._header, b""
        return [self.wrap(header + data)]

    def wrap(self, data: bytes) -> bytes:
        return data

    def ending(self, frames: int) -> bytes:
        return b""


class SpeechResponse(Response):
    """It starts at the first audio, so that an error before then still gets its status code."""

    def __init__(
        self,
        request: Request,
        model: LoadedModel,
        content: str | np.ndarray,  # text, or checked frames of codes
        input: InputOptions,
        body: AudioBody,
        headers: Mapping[str, str] | None = None,
        **more: Any,  # fields of `StreamRequest`
    ) -> None:
        super().__init__()
        max_queue = gateway_of(request).settings.max_queue
        admission = Admission(background=True, max_wait=MAX_WAIT_SECONDS, max_ahead=max_queue)
        self._stream = StreamRequest(model, input, admission, format=body.format, is_file=True, **more)
        self._request, self._content, self._audio = request, content, body
        self._own_headers = headers or {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway, link = gateway_of(self._request), _ResponseLink(send)
        connection, session = Connection(gateway, link, str(route_of(self._request))), None
        try:
            self._stream.model.check_serving()
            with gateway.counting_socket():
                session = connection.open(self._stream)
                link.headers = {
                    "content-type": self._audio.media_type,
                    "x-request-id": session.id,
                    "x-accel-buffering": "no",  # for nginx
                    **self._own_headers,
                }
                error = await connection.run(self._speak(connection, session, link), disconnected(receive))
        except RequestError as refused:
            error = refused.with_traceback(None)
        if error and not link.has_started:  # Otherwise the unfinished body tells the client.
            await refusal(self._request, error, session and session.id)(scope, receive, send)

    async def _speak(self, connection: Connection, session: Session, link: "_ResponseLink") -> None:
        await session.add_whole(self._content)
        self._content = ""  # The stream keeps what it needs, in far less memory.
        await connection.deliver(session, self._audio.translate)
        link.is_complete = True
        connection.send(self._audio.ending(session.frames))
        await connection.wait_until_sent()


class _ResponseLink:
    """ASGI does not tell whether a send would block, so each write counts as blocked until it is through."""

    def __init__(self, send: Send) -> None:
        self.headers: dict[str, str] = {}
        self.has_started = self.is_complete = False
        self._send = send
        self._unsent: list[bytes] = []

    def write(self, messages: Sequence[Message]) -> bool:
        self._unsent += (each.encode() if isinstance(each, str) else each for each in messages)
        return False

    async def unblocked(self) -> None:
        if not self.has_started:
            self.has_started = True
            headers = [(name.encode(), value.encode()) for name, value in self.headers.items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        while self._unsent:
            body, self._unsent = b"".join(self._unsent), []
            await self._send({"type": "http.response.body", "body": body, "more_body": not self.is_complete})
