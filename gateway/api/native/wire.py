"""The messages of `/v1/stream`."""

import base64
import json
from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgpack
from pydantic import BaseModel, Field, StrictInt, TypeAdapter, ValidationError

from ....common.errors import RequestError
from ....engine.interface.code_format import MAX_ID
from ....engine.interface.config import explain
from ....engine.interface.slots import Sampling
from ...audio.format import Encoding
from ...session.contexts import MAX_ID_CHARACTERS, ContextId, is_context_id
from ...text.markup.kinds import MarkupKind
from ...text.pronunciations import Respellings
from ...web import decoding

Speed = Annotated[float, Field(ge=0.5, le=2)]
SampleRate = Annotated[int, Field(ge=8000, le=48_000)]
IdOffset = Annotated[int, Field(ge=0, le=MAX_ID)]


class Open(Sampling):
    """An unknown field is an error, so that a misspelt setting cannot go unnoticed."""

    type: Literal["open"] = "open"
    model: str | None = None
    voice: str | None = None
    voices: list[str] = Field(default=[], min_length=1, max_length=2)
    encoding: Encoding = "pcm_s16le"
    sample_rate: SampleRate = 24_000
    language: str | None = None
    pronunciations: Respellings | None = None
    keep_markup: list[MarkupKind] | None = Field(default=None, max_length=32)
    speed: Speed = 1.0
    background: bool = False
    id_offset: IdOffset | None = None

    def sampling(self) -> Sampling:
        return Sampling(**self.model_dump(include=set(Sampling.model_fields)))


class Text(BaseModel):
    type: Literal["text"]
    text: str


class Tokens(BaseModel):
    type: Literal["tokens"]
    tokens: tuple[Annotated[StrictInt, Field(ge=0, lt=2**31)], ...] = Field(fail_fast=True)
    text: str = ""


class Codes(BaseModel):
    type: Literal["codes"]
    codes: list[Any]  # The codec checks them, and says where a fault is.


class Flush(BaseModel):
    type: Literal["flush"]


class End(BaseModel):
    type: Literal["end"]


class Cancel(BaseModel):
    type: Literal["cancel"]
    played_s: float | None = Field(default=None, ge=0)


ClientMessage = Open | Text | Tokens | Codes | Flush | End | Cancel
_CLIENT_MESSAGE: TypeAdapter[ClientMessage] = TypeAdapter(
    Annotated[ClientMessage, Field(discriminator="type")]
)


def decode(frame: str | bytes, limit: int) -> tuple[ContextId, dict[str, Any] | RequestError]:
    """The context comes apart from the other fields, so that a fault in them ends only that context."""
    try:
        decoding.check_size(frame, limit)
        fields = decoding.decode(frame)
    except RequestError as too_large:
        if is_context_id(context := decoding.field_of(frame, "context")):
            return context, too_large.with_traceback(None)
        raise
    if not isinstance(fields, dict):
        raise RequestError(
            "bad message: a text frame must be a JSON object, and a binary frame a msgpack map"
        )
    if not is_context_id(context := fields.pop("context", None)):
        raise RequestError(
            f"bad message: context must be an integer, or at most {MAX_ID_CHARACTERS} characters"
        )
    return context, fields


def parse(fields: dict[str, Any]) -> ClientMessage:
    try:
        return _CLIENT_MESSAGE.validate_python(
            {key: value for key, value in fields.items() if value is not None}
        )
    except ValidationError as error:
        raise RequestError(f"bad message: {explain(error)}") from None


# One packer for all, since each allocates a large buffer. It is only used from the event loop.
to_msgpack: Callable[[dict[str, Any]], bytes] = msgpack.Packer(unicode_errors="replace").pack


def to_json(message: dict[str, Any]) -> str:
    return json.dumps(message, separators=(",", ":"), default=lambda data: base64.b64encode(data).decode())


WIRES = {"msgpack": to_msgpack, "json": to_json}
