"""Answers a request with an error, in the shape that its dialect has for one."""

from fastapi import HTTPException, Request
from fastapi.requests import HTTPConnection
from fastapi.responses import JSONResponse

from ...common.errors import RequestError
from ..models.meter import note_refusal
from .dialect import dialect_of, gateway_of, route_of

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


def error_response(
    connection: HTTPConnection, error: RequestError, status: int | None = None
) -> JSONResponse:
    status, dialect = status or STATUS_OF_CODE[error.code], dialect_of(connection)
    # A message may quote half of a surrogate pair, which JSON in UTF-8 cannot hold.
    printable = RequestError(str(error).encode(errors="replace").decode(), error.code, error.field)
    headers = {**HEADERS_OF_STATUS.get(status, {}), **dialect.error_headers(printable)}
    return JSONResponse(dialect.error_body(printable, status).model_dump(), status, headers)


def refusal(connection: HTTPConnection, error: RequestError, stream: str | None = None) -> JSONResponse:
    """It is also counted and logged."""
    note_refusal(error, gateway_of(connection).settings.log_text, stream=stream, route=route_of(connection))
    return error_response(connection, error)


def probe_readiness(request: Request) -> None:
    """A failed probe is no refusal, so it is neither counted nor logged."""
    try:
        gateway_of(request).check_ready()
    except RequestError as error:
        raise HTTPException(503, str(error)) from None
