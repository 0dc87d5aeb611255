"""A dialect from outside the package, with its own messages, its own header for keys and its own errors.

A client sends text, and then STOP. It gets bare µ-law, each word in capitals, and then STOP.
"""

from fastapi import APIRouter, WebSocket
from pydantic import BaseModel

from voxtick.gateway.api.registry import DIALECTS
from voxtick.gateway.audio.format import AudioFormat
from voxtick.gateway.models.admission import Admission
from voxtick.gateway.session.request import Chunk, StreamRequest
from voxtick.gateway.streams.events import Spoken
from voxtick.gateway.web.dialect import Dialect
from voxtick.gateway.web.sockets import SocketTranslator, serve_socket

router = APIRouter()


@router.websocket("/telegram")
async def telegram(socket: WebSocket):
    await serve_socket(socket, Telegram)


class Telegram(SocketTranslator):
    def __init__(self, connection, query):
        model, settings = connection.gateway.models.find(query.get("model")), connection.gateway.settings
        admission = Admission(max_wait=settings.queue_timeout, max_ahead=settings.max_queue)
        self.request = StreamRequest(
            model, settings.text_options(None, {}), admission, format=AudioFormat("mulaw", 8000)
        )
        self.connection = connection

    def on_accepted(self):
        self.session = self.connection.open(self.request)
        self.connection.start(self.session, translate, self.on_end)

    def on_message(self, frame):
        return self.session.end() if frame == "STOP" else self.session.add_text(frame)

    def on_end(self, error):
        if not error:
            self.connection.send("STOP")
        self.connection.stop(error)

    def on_error(self, error):
        self.connection.send(f"REGRET {error}")


def translate(outputs):
    return [
        output.data if isinstance(output, Chunk) else output.text.upper()
        for output in outputs
        if isinstance(output, Chunk | Spoken)
    ]


class Regret(BaseModel):
    regret: int


def main():
    from voxtick.cli.main import main

    DIALECTS.append(
        Dialect(
            router,
            keys=lambda connection: [connection.headers.get("stamp", "").encode()],
            error_body=lambda error, status: Regret(regret=status),
        )
    )
    main()
