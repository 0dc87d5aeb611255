"""Deepgram's websocket. It has no ids, so one turn follows another, and each is a stream."""

import secrets
from importlib.metadata import version
from typing import Literal

from pydantic import BaseModel

from ....common.errors import RequestError
from ...session.connection import Connection, Message
from ...session.request import Chunk, Output
from ...session.session import Intake, Session
from ...streams.events import Flushed
from ...web.bodies import read_query
from ...web.sockets import SocketTranslator
from ..vendors.wire import decode, encode, parse
from .wire import UNCOMPRESSED, Query

VERSION = version("voxtick")


class ClientMessage(BaseModel):
    type: Literal["Speak", "Flush", "Clear", "Close", "KeepAlive"]
    text: str | None = None


class DeepgramSocket(SocketTranslator):
    """An error ends the socket, since Pipecat would not notice a message about it."""

    is_resumable = True

    def __init__(self, connection: Connection, query: dict[str, str]) -> None:
        self._connection, self._gateway = connection, connection.gateway
        self._query = read_query(query, Query)
        if (encoding := self._query.encoding or "linear16") not in UNCOMPRESSED:
            raise RequestError(f"bad query: the websocket has no {encoding}: ask for linear16, mulaw or alaw")
        self._format = self._query.format(encoding)
        speech = self._query.speech(self._gateway)
        speech.model.check_speaks()
        self._voice = speech.model.voices.library.find(speech.voice).name
        self._gateway.models.check_any_has_room()
        self._turn: Session | None = None
        self._flushes_due = 0  # in this turn
        self._has_unflushed_text = self._is_closing = False
        self._sent = {"Flushed": 0, "Cleared": 0}

    def on_accepted(self) -> None:
        model = {"model_name": self._voice, "model_version": VERSION, "model_uuid": self._voice}
        self._connection.send(encode({"type": "Metadata", "request_id": secrets.token_hex(6), **model}))

    def on_message(self, frame: Message) -> Intake:
        message = parse(decode(frame, self._gateway.settings.max_message_bytes), ClientMessage)
        match message.type:
            case "Speak":
                return self._speak(message.text)
            case "Flush" if self._turn:
                self._flushes_due += 1
                self._has_unflushed_text = False
                return self._turn.flush()
            case "Flush":
                self._connection.send(self._numbered("Flushed"))
            case "Clear":
                self._clear()
            case "Close" if self._turn:
                self._is_closing = True
                return self._turn.end()
            case "Close":
                self._connection.stop()
        return None

    def _speak(self, text: str | None) -> Intake:
        if text is None:
            raise RequestError("bad message: Speak needs a text")
        if self._turn is None:
            request = self._query.speech(self._gateway).on_socket(self._gateway, self._format)
            self._turn = self._connection.open(request)
            self._connection.start(self._turn, self._translate, self._on_end)
        self._has_unflushed_text = True
        return self._turn.add_text(text)

    def _clear(self) -> None:
        if self._turn:
            self._connection.close(self._turn, "cancel")
        self._turn, self._flushes_due = None, 0
        self._connection.send(self._numbered("Cleared"))
        if self._is_closing:
            self._connection.stop()

    def _translate(self, outputs: list[Output]) -> list[Message]:
        messages: list[Message] = []
        for output in outputs:
            if isinstance(output, Chunk):
                messages.append(output.data)
            elif isinstance(output, Flushed):
                messages.append(self._numbered("Flushed"))
                self._flushes_due -= 1
        # Between turns it holds no stream, which would keep a drain or a retired model waiting.
        if self._turn and not (self._flushes_due or self._has_unflushed_text or self._is_closing):
            turn, self._turn = self._turn, None
            self._connection.close(turn, "end")
        return messages

    def _on_end(self, error: RequestError | None) -> None:
        """Only a failure or a `Close` ends a turn's stream from within."""
        self._connection.stop(error)

    def on_error(self, error: RequestError) -> None:
        self._connection.note_refusal(error, self._turn)
        cause = {"code": error.code, "description": str(error), "err_code": error.code, "err_msg": str(error)}
        self._connection.send(encode({"type": "Error", **cause}))

    def _numbered(self, type: str) -> str:
        self._sent[type] += 1
        return encode({"type": type, "sequence_id": self._sent[type] - 1})
