"""What all routes share: keys, the count of connections, the shape of errors, and running two tasks."""

import asyncio
import hmac
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from fastapi.requests import HTTPConnection
from fastapi.responses import JSONResponse

from ..voices.errors import RequestError
from .dispatcher import Dispatcher

STATUS_OF_CODE = {
    "bad_request": 400,
    "unauthorized": 401,
    "limit": 413,
    "overloaded": 503,
    "engine_failed": 503,
}


def dispatcher_of(connection: HTTPConnection) -> Dispatcher:
    return connection.app.state.dispatcher


def check_key(connection: HTTPConnection) -> None:
    keys = dispatcher_of(connection).settings.api_keys
    scheme, _, credentials = connection.headers.get("authorization", "").partition(" ")
    # Starlette decodes headers as Latin-1 and the query as UTF-8.
    offered = (
        credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else b"",
        connection.headers.get("kyutai-api-key", "").encode("latin-1"),
        connection.query_params.get("api_key", "").encode(),
        connection.query_params.get("auth_id", "").encode(),
    )
    if keys and not any(hmac.compare_digest(key.encode(), attempt) for key in keys for attempt in offered):
        raise RequestError("send a valid key, as a Bearer token or as api_key in the query", "unauthorized")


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
