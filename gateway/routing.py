"""What all routes share: keys, the count of connections, the shape of errors, and running two tasks."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from fastapi.requests import HTTPConnection, Request
from fastapi.responses import JSONResponse

from ..voices.errors import RequestError
from .dispatcher import Dispatcher

STATUS_OF_CODE = {
    "bad_request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "unknown_voice": 404,
    "conflict": 409,
    "limit": 413,
    "overloaded": 503,
    "engine_failed": 503,
}


def dispatcher_of(connection: HTTPConnection) -> Dispatcher:
    return connection.app.state.dispatcher


def check_key(connection: HTTPConnection) -> None:
    settings = dispatcher_of(connection).settings
    if settings.api_keys and not _offers(connection, settings.api_keys + settings.admin_keys):
        raise RequestError("send a valid key, as a Bearer token or as api_key in the query", "unauthorized")


def check_admin_key(connection: HTTPConnection) -> None:
    settings = dispatcher_of(connection).settings
    if not settings.admin_keys:
        raise RequestError(
            "this needs an admin key, and the server was started without --admin-key", "forbidden"
        )
    if not _offers(connection, settings.admin_keys):
        is_user = _offers(connection, settings.api_keys)
        raise RequestError("send the admin key as a Bearer token", "forbidden" if is_user else "unauthorized")


def _offers(connection: HTTPConnection, keys: tuple[str, ...]) -> bool:
    scheme, _, credentials = connection.headers.get("authorization", "").partition(" ")
    # Starlette decodes headers as Latin-1 and the query as UTF-8.
    offered = (
        credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else b"",
        connection.headers.get("kyutai-api-key", "").encode("latin-1"),
        connection.query_params.get("api_key", "").encode(),
        connection.query_params.get("auth_id", "").encode(),
    )
    return any(hmac.compare_digest(key.encode(), attempt) for key in keys for attempt in offered)


async def body_chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    patience, chunks, size = dispatcher_of(request).settings.send_timeout, request.stream(), 0
    try:
        while (chunk := await asyncio.wait_for(anext(chunks, None), patience)) is not None:
            if (size := size + len(chunk)) > limit:
                raise RequestError(f"the body is larger than {limit} bytes", "limit")
            yield chunk
    except TimeoutError:
        raise RequestError(f"the body stopped coming for {patience:g} s") from None


@contextmanager
def counted(connection: HTTPConnection) -> Iterator[None]:
    state, limit = connection.app.state, dispatcher_of(connection).settings.max_sockets
    if state.sockets >= limit:
        raise RequestError(f"the server is at its limit of {limit} sockets", "overloaded")
    state.sockets += 1
    try:
        yield
    finally:
        state.sockets -= 1


def error_response(status: int, message: str) -> JSONResponse:
    return JSONResponse(
        {"statusCode": status, "message": message, "error": HTTPStatus(status).phrase}, status
    )


def refusal(error: RequestError) -> JSONResponse:
    return error_response(STATUS_OF_CODE[error.code], str(error))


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
