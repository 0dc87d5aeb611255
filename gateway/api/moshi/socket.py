"""moshi-server's websocket: one stream per connection."""

from fastapi import WebSocket
from pydantic import BaseModel, ValidationError

from ....common.errors import RequestError
from ....engine.interface.config import explain
from ....engine.interface.slots import Sampling
from ...audio.format import AudioFormat
from ...models.admission import Admission
from ...models.loaded import LoadedModel
from ...session.connection import Connection, Message
from ...session.request import StreamRequest
from ...session.session import Intake, Session
from ...web.decoding import check_size
from ...web.sockets import SocketTranslator, serve_socket
from .wire import Encoder, Format, InlineVoice, Text, parse

# Unmute fails over only before `Ready`, so a stream that has been admitted is never refused.
ADMISSION = Admission(reserve=True)


class Query(BaseModel):
    format: Format = "OggOpus"
    voice: str | None = None
    language: str | None = None
    paced: bool = True


async def tts_streaming(socket: WebSocket) -> None:
    await serve_socket(socket, _MoshiSocket)


class _MoshiSocket(SocketTranslator):
    def __init__(self, connection: Connection, query: dict[str, str]) -> None:
        self._connection, self._settings = connection, connection.gateway.settings
        self._model = self._find_model()
        self._model.check_speaks()
        self._model.check_serving()
        sampling = {name: query[name] for name in ("seed", "temperature", "top_k") if name in query}
        # Unmute always asks for 1.5 and has always got the server's value, so honouring it changes its sound.
        if "cfg_alpha" in query and self._settings.honor_cfg_alpha:
            sampling["cfg"] = query["cfg_alpha"]
        try:
            self._query, self._sampling = Query.model_validate(query), Sampling.model_validate(sampling)
        except ValidationError as error:
            raise RequestError(f"bad query: {explain(error)}") from None
        self._text_options = self._settings.moshi_text_options(self._query.language)
        self._encoder = Encoder(self._query.format)
        self._session: Session | None = None

    def _find_model(self) -> LoadedModel:
        return self._connection.gateway.models.find(self._settings.moshi_paths[self._connection.route])

    def on_accepted(self) -> None:
        connection, encoder = self._connection, self._encoder
        self._model = self._find_model()  # It may have been replaced during the handshake.
        voice, warning = self._model.voices.library.or_default(self._query.voice)
        # Unmute plays queued audio only when another message arrives, so a burst would stall it.
        is_paced = encoder.sends_maps and self._query.paced
        request = StreamRequest(
            self._model,
            self._text_options,
            ADMISSION,
            [voice],
            self._sampling,
            AudioFormat("opus" if encoder.is_opus else "pcm_f32le"),
            max_lead=self._settings.max_lead if is_paced else None,
            is_unbroken=True,
        )
        self._session = connection.open(request)
        connection.send(*encoder.ready(warning))
        connection.start(self._session, encoder.translate, on_end=connection.stop)

    def on_message(self, frame: Message) -> Intake:
        assert self._session
        check_size(frame, self._settings.max_message_bytes)
        message = parse(frame)
        if isinstance(message, Text):
            return self._session.add_text(f"{message.text} ")  # Clients send words with no spaces.
        if isinstance(message, InlineVoice):
            self._session.set_voice(self._model.info.voices.inline(message.array()))
            return None
        return self._session.end()

    def on_error(self, error: RequestError) -> None:
        self._connection.note_refusal(error, self._session)
        self._connection.send(*self._encoder.error(error))
