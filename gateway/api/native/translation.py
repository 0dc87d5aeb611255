"""Turns an `open` message of `/v1/stream` into a request for a session, and its output into messages."""

from dataclasses import replace
from typing import Any

from ....common.errors import RequestError
from ....common.turns import Steps
from ....engine.interface.slots import MISSING_WORDS
from ...audio.format import AudioFormat
from ...models.admission import Admission
from ...session.contexts import ContextId
from ...session.gateway import Gateway
from ...session.request import Chunk, Output, StreamRequest
from ...streams.code_input import CodeOptions
from ...streams.events import Spoken, Starved
from ...text.pronunciations import Pronunciations
from .wire import Open

Fields = dict[str, Any]  # of a message to the client


def stream_request(gateway: Gateway, message: Open) -> Steps[StreamRequest]:
    dictionary = gateway.settings.pronunciations
    if message.pronunciations:  # This comes first, since a model may be unloaded between its steps.
        dictionary = yield from Pronunciations.of_client(message.pronunciations, dictionary)
    settings, model = gateway.settings, gateway.models.find(message.model)
    if message.voice and message.voices:
        raise RequestError("give voice or voices, not both")
    model.check_speakers(len(message.voices))
    input = settings.text_options(message.language, keep_markup=message.keep_markup)
    if model.info.codes or message.id_offset is not None:
        input = CodeOptions(model.code_format(), message.id_offset)
    else:
        input = replace(input, pronunciations=dictionary, dialogue=len(message.voices) > 1)
    return StreamRequest(
        model,
        input,
        Admission(
            background=message.background, max_wait=settings.queue_timeout, max_ahead=settings.max_queue
        ),
        message.voices or [message.voice],
        message.sampling(),
        AudioFormat(message.encoding, message.sample_rate, message.speed),
    )


def fields_of(output: Output, context: ContextId) -> Fields:
    if isinstance(output, Chunk):
        return {"type": "audio", "data": output.data, "flags": output.flags, "context": context}
    if isinstance(output, Spoken):
        return {
            "type": "word",
            "text": output.text,
            "spoken": output.spoken,
            "start_s": output.start_s,
            "stop_s": output.stop_s,
            "context": context,
        }
    if isinstance(output, Starved):
        return {"type": "status", "flags": MISSING_WORDS, "context": context}
    return {"type": "flushed", "context": context}


def error_fields(error: RequestError) -> Fields:
    return {"type": "error", "code": error.code, "message": str(error)}
