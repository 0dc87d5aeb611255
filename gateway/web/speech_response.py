"""Sends one session's audio as an HTTP response, for any dialect."""

from collections.abc import Mapping, Sequence
from contextlib import aclosing, closing
from typing import Any

import numpy as np
from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from ...common.errors import RequestError
from ..models.admission import Admission
from ..models.loaded import LoadedModel
from ..session.connection import Connection, Message
from ..session.request import StreamRequest
from ..session.session import Session
from ..streams.stream import InputOptions
from .audio_body import AudioBody
from .bodies import disconnected
from .dialect import gateway_of, route_of
from .errors import refusal
from .held_file import HeldFile

MAX_WAIT_SECONDS = 100  # moshi-server waits as long.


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
        background: bool | None = True,  # With `None`, a short text is live if there is room.
        id_header: str = "x-request-id",  # where the dialect's clients look for the stream's id
        **more: Any,  # fields of `StreamRequest`
    ) -> None:
        super().__init__()
        self._request, self._content, self._audio = request, content, body
        self._own_headers, self._id_header = headers or {}, id_header
        self._gateway = gateway_of(request)
        is_live_on_a_guess = background is None and self._may_be_live(model)
        admission = Admission(
            background=background is not False and not is_live_on_a_guess,
            may_be_a_job=is_live_on_a_guess,
            max_wait=MAX_WAIT_SECONDS,
            max_ahead=self._gateway.settings.max_queue,
        )
        self._stream = StreamRequest(model, input, admission, format=body.format, is_file=True, **more)

    def _may_be_live(self, model: LoadedModel) -> bool:
        """Nobody listens to a whole file while it is being made."""
        gateway, format = self._gateway, self._audio.format
        if self._audio.is_whole or len(self._content) > gateway.settings.max_live_text:
            return False
        has_converter = not format.is_slow or gateway.conversions.has_room(None)
        return has_converter and model.allocator.has_room_for_possible_job(format.speed)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway, link = self._gateway, _ResponseLink(send)
        connection, session = Connection(gateway, link, str(route_of(self._request))), None
        try:
            self._stream.model.check_serving()
            with gateway.counting_socket():
                session = connection.open(self._stream)
                link.headers = {
                    "content-type": self._audio.media_type,
                    "x-request-id": session.id,
                    self._id_header: session.id,
                    "x-sample-rate": str(self._audio.format.coded_rate),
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
        if not (self._audio.is_whole and await self._send_whole(connection, session, link)):
            await connection.deliver(session, self._audio.translate)
        link.is_complete = True
        connection.send(self._audio.ending(session))
        await connection.wait_until_sent()

    async def _send_whole(self, connection: Connection, session: Session, link: "_ResponseLink") -> bool:
        """If the file grows too large to hold, it sends what it has with no length, and returns false."""
        body, is_whole = self._audio, True
        with closing(HeldFile(self._gateway)) as file:
            async with aclosing(session.outputs()) as batches:
                async for outputs in batches:
                    await file.add(body.file_bytes(outputs))
                    if file.is_too_large:
                        is_whole = False
                        break
            if is_whole and body.is_bare:
                link.headers["content-length"] = str(file.size)
            async for piece in file.pieces():
                if is_whole and not link.has_started:
                    piece = body.with_length(piece, session.seconds)
                connection.send(body.wrap(piece))
                await connection.wait_until_sent()
        return is_whole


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
