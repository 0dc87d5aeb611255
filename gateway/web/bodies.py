"""What all routes share: bodies, the shape of errors, and running tasks together."""

import asyncio
import tempfile
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any, BinaryIO, TypeVar, cast

from fastapi import HTTPException
from fastapi.requests import HTTPConnection, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError
from starlette.types import Receive

from ..engine.config import explain
from ..voices.errors import RequestError
from .meter import note_refusal
from .state import Gateway

Body = TypeVar("Body", bound=BaseModel)

OPENAI_ROUTE = "/v1/audio/speech"
MAX_UPLOADS = 16  # at once
FILE = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
STATUS_OF_CODE = {
    "bad_request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "unknown_voice": 404,
    "unknown_model": 404,
    "conflict": 409,
    "limit": 413,
    "load_failed": 422,
    "overloaded": 503,
    "engine_failed": 503,
}
HEADERS_OF_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Error(BaseModel):
    statusCode: int
    message: str
    error: str


class OpenAIErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str


class OpenAIError(BaseModel):
    error: OpenAIErrorDetail


def errors(shape: type[BaseModel] = Error) -> dict[int | str, dict[str, Any]]:
    """A route's failures, for the OpenAPI document."""
    return {
        "4XX": {"model": shape, "description": "Refused. `message` names the cause."},
        503: {"model": shape, "description": "Starting, full, restarting or shutting down."},
    }


def gateway_of(connection: HTTPConnection) -> Gateway:
    return connection.app.state.gateway


def probe_readiness(request: Request) -> None:
    """A failed probe is no refusal, so it is neither counted nor logged."""
    try:
        gateway_of(request).check_ready()
    except RequestError as error:
        raise HTTPException(503, str(error)) from None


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


def takes(shape: type[BaseModel]) -> dict[str, Any]:
    """For the `openapi_extra` of a route that calls `read_json`."""
    content = {"application/json": {"schema": shape.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


def error_response(
    connection: HTTPConnection, error: RequestError, status: int | None = None
) -> JSONResponse:
    status = status or STATUS_OF_CODE[error.code]
    message = str(error).encode(errors="replace").decode()
    if connection.scope["path"] == OPENAI_ROUTE:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        body = OpenAIError(
            error=OpenAIErrorDetail(message=message, type=kind, param=error.field, code=error.code)
        )
    else:
        body = Error(statusCode=status, message=message, error=HTTPStatus(status).phrase)
    return JSONResponse(body.model_dump(), status, HEADERS_OF_STATUS.get(status))


def refusal(connection: HTTPConnection, error: RequestError, stream: str | None = None) -> JSONResponse:
    note_refusal(error, gateway_of(connection).settings.log_text, stream=stream, route=route_of(connection))
    return error_response(connection, error)


def route_of(connection: HTTPConnection) -> str | None:
    """Its pattern, since the address itself may hold a key."""
    return getattr(connection.scope.get("route"), "path", None)


async def until_first(*work: Coroutine[Any, Any, object]) -> None:
    """Run all until one returns or raises, then cancel the others."""
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
