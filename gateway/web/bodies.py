"""Reads the body of a request, within the server's limits."""

import asyncio
import tempfile
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from time import monotonic
from typing import BinaryIO, TypeVar, cast

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.types import Receive

from ...common.errors import RequestError
from ...common.turns import TimeShare
from ...engine.interface.config import explain
from ..streams.caller import Budget
from .decoding import SMALL_MESSAGE_BYTES, check_json
from .dialect import gateway_of

Body = TypeVar("Body", bound=BaseModel)
Parsed = TypeVar("Parsed")

MAX_UPLOADS = 16  # at once
LEAST_BYTES_PER_SECOND = 2000  # A body that only trickled in could keep its place for ever.


async def body_chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    too_large = RequestError(f"the body is larger than {limit} bytes", "limit")
    if int(request.headers.get("content-length", 0)) > limit and "expect" in request.headers:
        raise too_large  # The client is waiting to hear whether to send it.
    patience, chunks, size = gateway_of(request).settings.send_timeout, request.stream(), 0
    began = monotonic()
    try:
        while (chunk := await asyncio.wait_for(anext(chunks, None), patience)) is not None:
            if (size := size + len(chunk)) > limit:
                raise too_large
            if monotonic() - began > 2 * patience + size / LEAST_BYTES_PER_SECOND:
                raise RequestError(f"the body came at under {LEAST_BYTES_PER_SECOND} bytes a second")
            yield chunk
    except TimeoutError:
        raise RequestError(f"the body stopped coming for {patience:g} s") from None


@asynccontextmanager
async def uploaded_file(request: Request) -> AsyncIterator[BinaryIO]:
    """The body, in a temporary file."""
    gateway = gateway_of(request)
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise RequestError("send the file itself as the body, as curl -T does, and not a form")
    if gateway.uploads >= MAX_UPLOADS:
        raise RequestError(f"the limit is {MAX_UPLOADS} uploads at once", "overloaded")
    with on_temporary_disk():
        body = tempfile.TemporaryFile()  # noqa: SIM115
    gateway.uploads += 1
    try:
        async for chunk in body_chunks(request, gateway.settings.max_upload_bytes):
            with on_temporary_disk():
                await asyncio.to_thread(body.write, chunk)
        with on_temporary_disk():
            body.seek(0)
        yield cast(BinaryIO, body)
    finally:
        gateway.uploads -= 1
        with suppress(OSError):  # It tries again to write what did not fit.
            body.close()


@contextmanager
def on_temporary_disk(what: str = "the upload") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"the server cannot keep {what} in its temporary folder ({error.strerror})"
        raise RequestError(cause, "overloaded") from None


async def disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def read_json(request: Request, shape: type[Body]) -> Body:
    """FastAPI's own way would read a body of any size, before the key is checked."""

    def parse(data: bytes) -> Body:
        check_json(data)
        with refusing_invalid("body"):
            return shape.model_validate_json(data)

    return await read_body(request, parse)


def read_query(query: Mapping[str, str], shape: type[Body]) -> Body:
    """An empty value counts as none."""
    with refusing_invalid("query"):
        return shape.model_validate({name: value for name, value in query.items() if value})


@contextmanager
def refusing_invalid(what: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        field = next(map(str, error.errors(include_input=False)[0]["loc"]), None)
        raise RequestError(f"bad {what}: {explain(error)}", field=field and field[:200]) from None


async def read_body(request: Request, parse: Callable[[bytes], Parsed]) -> Parsed:
    gateway, body = gateway_of(request), bytearray()
    budget, time = Budget(gateway.shared.input), TimeShare(gateway.shared.turns)
    try:
        async for chunk in body_chunks(request, gateway.settings.max_message_bytes):
            budget.charge(len(chunk))
            body += chunk
        if len(body) > SMALL_MESSAGE_BYTES:
            await time.wait_for_turn()
    finally:
        budget.release()
    began = monotonic()
    try:
        return parse(bytes(body).removeprefix(BOM_UTF8))
    finally:
        time.spend(began)
