"""Reads the JSON of other services' clients, which holds many settings that mean nothing here."""

import base64
import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field

from ....common.errors import RequestError
from ...session.connection import Message
from ...web import decoding
from ...web.bodies import refusing_invalid

IGNORED_HEADER = "x-voxtick-ignored"
IGNORED_NAMED, NAME_CHARACTERS = 32, 64
Speed = Annotated[float, Field(ge=0.25, le=4)]
Seed = Annotated[int, Field(ge=0, lt=2**64)]

Fields = dict[str, Any]  # of a message
Shape = TypeVar("Shape", bound=BaseModel)


class Lenient(BaseModel):
    """A field that is not declared is ignored."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, protected_namespaces=())

    def ignored(self) -> Iterator[str]:
        yield from (name for name, value in (self.model_extra or {}).items() if value is not None)
        for name in type(self).model_fields:
            if isinstance(part := getattr(self, name), Lenient):
                yield from (f"{name}.{each}" for each in part.ignored())


def ignored_header(*parts: Lenient) -> dict[str, str]:
    names = islice(chain(*(part.ignored() for part in parts)), IGNORED_NAMED)
    quoted = [quote(name[:NAME_CHARACTERS], safe="")[:NAME_CHARACTERS] for name in names if name]
    return {IGNORED_HEADER: ", ".join(quoted)} if quoted else {}


def as_text(frame: Message) -> str:
    """Some clients send their JSON in binary frames."""
    return frame if isinstance(frame, str) else frame.decode(errors="replace")


def decode(frame: Message, limit: int) -> Fields:
    decoding.check_size(frame, limit)
    if not isinstance(fields := decoding.decode(as_text(frame)), dict):
        raise RequestError("bad message: it must be a JSON object")
    return fields


def parse(fields: Fields, shape: type[Shape]) -> Shape:
    """A `null` is the default."""
    with refusing_invalid("message"):
        return shape.model_validate({name: value for name, value in fields.items() if value is not None})


def encode(fields: Fields) -> str:
    return json.dumps(fields, separators=(",", ":"))


def in_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
