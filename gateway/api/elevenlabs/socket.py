"""ElevenLabs' two websockets: one with many contexts, and one with a single text."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import BaseModel

from ....common.errors import RequestError
from ....common.sentences import ends_sentence
from ...session.connection import Connection, Message
from ...session.contexts import ContextId
from ...session.request import Chunk, Output
from ...session.session import Intake, Session
from ...streams.caller import ALLOWANCE_BYTES
from ...streams.events import Spoken
from ...web.bodies import read_query
from ..vendors.context_socket import ContextSocket
from ..vendors.speech import Speech
from ..vendors.wire import Fields, Seed, decode, encode, in_base64, parse
from .alignment import Aligner
from .wire import KEY_HEADER, Query, VoiceSettings

DEFAULT_CONTEXT = ""  # for messages that name none
LAST_WORD_CHARACTERS = 64  # are enough to tell whether a text ends a sentence


class SocketQuery(Query):
    model_id: str | None = None
    language_code: str | None = None
    seed: Seed | None = None
    auto_mode: bool = False  # Each text is one or more whole sentences.
    sync_alignment: bool = False


class ClientMessage(BaseModel):
    text: str | None = None
    voice_settings: VoiceSettings | None = None
    flush: bool = False
    close_context: bool = False
    close_socket: bool = False


def keys_in_message(frame: Message) -> Iterator[bytes]:
    with suppress(RequestError):
        fields = decode(frame, ALLOWANCE_BYTES)
        for name in (KEY_HEADER, "xi_api_key", "authorization"):
            if isinstance(key := fields.get(name), str):
                yield key.removeprefix("Bearer ").encode(errors="replace")


class _Translation:
    """Of one context's output."""

    def __init__(self, id: ContextId, is_absolute: bool) -> None:
        """Times count from the end of the alignment before, or else from the context's start."""
        self._id, self._is_absolute, self._aligner = id, is_absolute, Aligner()

    def __call__(self, outputs: list[Output]) -> list[Message]:
        origin = 0 if self._is_absolute else self._aligner.end
        for output in outputs:
            if isinstance(output, Spoken):
                self._aligner.add_word(output.text, output)
        times = (alignment := self._aligner.take()) and alignment.relative_to(origin)
        frames = [in_base64(output.data) for output in outputs if isinstance(output, Chunk)]
        messages: list[Message] = []
        for audio in frames or [None] * bool(times):
            # LiveKit makes its transcript of the normalised text, so both have the text as it was written.
            fields = {"audio": audio, "isFinal": None, "alignment": times, "normalizedAlignment": times}
            messages.append(encode(fields | _named(self._id)))
            times = None
        return messages


class MultiStreamSocket(ContextSocket):
    default_id = DEFAULT_CONTEXT

    def __init__(self, voice: str, connection: Connection, query: dict[str, str]) -> None:
        super().__init__(connection)
        self._voice, self._query = voice, read_query(query, SocketQuery)
        self._query.format()  # A mistake in it should refuse the socket.
        self._gateway.settings.text_options(self._query.language_code)
        if self._query.is_wav:
            raise RequestError("bad query: the websockets have no WAV: ask for pcm", field="output_format")
        self._unflushed: set[ContextId] = set()  # that have had words since their last flush
        self._is_closing = False

    def _obey(self, id: ContextId | None, fields: Fields) -> Intake:
        assert id is not None
        message = parse(fields, ClientMessage)
        if self._is_closing:
            return None
        intake = self._take_text(id, message)
        if message.close_context and (session := self._contexts.open.get(id)):
            # Pipecat closes a context again if it is interrupted after its text has ended.
            intake = self._close(id, session, is_cut=session.has_ended)
        if message.close_socket:
            self._is_closing = True
            for id, session in list(self._contexts.open.items()):
                self._close(id, session)
            self._leave_if_done()
        return intake

    def _take_text(self, id: ContextId, message: ClientMessage) -> Intake:
        text, intake = message.text or "", None
        has_words = bool(text) and not text.isspace()
        if (session := self._contexts.open.get(id)) is None or session.has_ended:
            # A blank text opens a context. Words open one too, unless they are the rest of one that failed.
            if not text or (has_words and self._contexts.has_failed.get(id)):
                return None
            session = self._open(id, message)
        if text:
            intake = session.add_text(f"{text} " if self._query.auto_mode else text)
        if has_words:
            self._unflushed.add(id)
        if message.flush:
            self._unflushed.discard(id)
            # LiveKit flushes each sentence, which would restart the intonation. If no more comes, the
            # stream soon flushes itself.
            if not (self._query.auto_mode and has_words and _ends_sentence(text)):
                intake = session.flush()
        return intake

    def _open(self, id: ContextId, message: ClientMessage) -> Session:
        query = self._query
        model, voice = self._gateway.foreign_names.choose(query.model_id, self._voice)
        speech = Speech(model, voice, query.language_code, query.seed)
        request = speech.on_socket(self._gateway, query.format(message.voice_settings))
        # Only LiveKit asks for `sync_alignment`, and it alone counts from the context's start.
        return self._start(id, request, _Translation(id, is_absolute=query.sync_alignment))

    def _close(self, id: ContextId, session: Session, is_cut: bool = False) -> Intake:
        """A close after a flush ends a turn. One in the middle of the text is a barge-in."""
        if not (is_cut or id in self._unflushed):
            return session.end()
        self._contexts.cancel(id)
        self._on_end(id, None)
        return None

    def _on_end(self, id: ContextId | None, error: RequestError | None) -> None:
        fields: Fields = {"audio": None, "isFinal": id is not None or None}
        if error:
            fields |= {"error": str(error), "message": str(error), "code": error.code}
        if id is not None and id not in self._contexts.open:
            self._unflushed.discard(id)
        self._reply(fields | _named(id))
        self._leave_if_done()

    def _leave_if_done(self) -> None:
        if self._is_closing and not self._contexts.open:
            self._connection.stop()

    def on_error(self, error: RequestError) -> None:
        if error.code == "unauthorized":
            self._fail(None, error)
        super().on_error(error)


class SingleStreamSocket(MultiStreamSocket):
    """An empty text ends it. Its clients read until it closes."""

    def _obey(self, id: ContextId | None, fields: Fields) -> Intake:
        message = parse(fields, ClientMessage)
        intake = self._take_text(DEFAULT_CONTEXT, message)
        if message.text != "":
            return intake
        session = self._contexts.open.get(DEFAULT_CONTEXT)
        return session.end() if session else self._on_end(DEFAULT_CONTEXT, None)

    def _fail(self, id: ContextId | None, error: RequestError) -> None:
        super()._fail(DEFAULT_CONTEXT, error)

    def _on_end(self, id: ContextId | None, error: RequestError | None) -> None:
        super()._on_end(id, error)
        self._connection.stop(error)

    def on_error(self, error: RequestError) -> None:
        if not self._contexts.has_failed.get(DEFAULT_CONTEXT):
            self._fail(DEFAULT_CONTEXT, error)


def _named(id: ContextId | None) -> Fields:
    return {"contextId": None if id == DEFAULT_CONTEXT else id}


def _ends_sentence(text: str) -> bool:
    return ends_sentence(text.rstrip()[-LAST_WORD_CHARACTERS:].split()[-1])
