"""Reads the body of a request, within the server's limits."""

import asyncio
import tempfile
from codecs import BOM_UTF8
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import BinaryIO, TypeVar, cast

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.types import Receive

from ...common.errors import RequestError
from ...engine.interface.config import explain
from .dialect import gateway_of

Body = TypeVar("Body", bound=BaseModel)

MAX_UPLOADS = 16  # at once


async def body_chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    too_large = RequestError(f"the body is larger than {limit} bytes", "limit")
    if int(request.headers.get("content-length", 0)) > limit and "expect" in request.headers:
        raise too_large  # The client is waiting to hear whether to send it.
    patience, chunks, size = gateway_of(request).settings.send_timeout, request.stream(), 0
    try:
        while (chunk := await asyncio.wait_for(anext(chunks, None), patience)) is not None:
            if (size := size + len(chunk)) > limit:
                raise too_large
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
    gateway.uploads += 1
    try:
        with tempfile.TemporaryFile() as body:
            async for chunk in body_chunks(request, gateway.settings.max_upload_bytes):
                await asyncio.to_thread(body.write, chunk)
            body.seek(0)
            yield cast(BinaryIO, body)
    finally:
        gateway.uploads -= 1


async def disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def read_json(request: Request, shape: type[Body]) -> Body:
    """FastAPI's own way would read a body of any size, before the key is checked."""
    limit = gateway_of(request).settings.max_message_bytes
    body = b"".join([chunk async for chunk in body_chunks(request, limit)])
    try:
        return shape.model_validate_json(body.removeprefix(BOM_UTF8))
    except ValidationError as error:
        field = next(map(str, error.errors(include_input=False)[0]["loc"]), None)
        raise RequestError(f"bad body: {explain(error)}", field=field and field[:200]) from None
