"""The record by which a dialect joins the server, and what one that says nothing else gets."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from http import HTTPStatus

from fastapi import APIRouter
from fastapi.requests import HTTPConnection
from pydantic import BaseModel
from starlette.routing import Match

from ...common.errors import RequestError
from ..session.gateway import Gateway
from ..settings import Settings


class Error(BaseModel):
    statusCode: int
    message: str
    error: str


def usual_error(error: RequestError, status: int) -> BaseModel:
    return Error(statusCode=status, message=str(error), error=HTTPStatus(status).phrase)


@dataclass(frozen=True)
class KeyPlaces:
    """Where a dialect's clients put their key. The usual places count too."""

    schemes: tuple[str, ...] = ()  # of the header Authorization, in lower case
    headers: tuple[str, ...] = ()
    query: tuple[str, ...] = ()

    def __call__(self, connection: HTTPConnection) -> Iterable[bytes]:
        headers, query = connection.headers, connection.query_params
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        # Starlette decodes headers as Latin-1 and the query as UTF-8.
        if scheme.lower() in ("bearer", *self.schemes):
            yield credentials.strip().encode("latin-1")
        yield from (headers.get(name, "").encode("latin-1") for name in ("kyutai-api-key", *self.headers))
        yield from (query.get(name, "").encode() for name in ("api_key", "auth_id", *self.query))


usual_keys = KeyPlaces()


@dataclass(frozen=True)
class Dialect:
    router: APIRouter | Callable[[Settings], APIRouter]  # A function, if its paths depend on the settings.
    keys: Callable[[HTTPConnection], Iterable[bytes]] = usual_keys  # that a request offers
    error_body: Callable[[RequestError, int], BaseModel] = usual_error  # given the HTTP status
    error_headers: Callable[[RequestError], Mapping[str, str]] = lambda error: {}

    def router_for(self, settings: Settings) -> APIRouter:
        return self.router if isinstance(self.router, APIRouter) else self.router(settings)


_NO_DIALECT = Dialect(APIRouter())


def gateway_of(connection: HTTPConnection) -> Gateway:
    return connection.app.state.gateway


def dialect_of(connection: HTTPConnection) -> Dialect:
    """By the path alone, since a request may be refused before it is routed, or for its method."""
    for route, dialect in connection.app.state.dialect_of_route:
        if route.matches(connection.scope)[0] is not Match.NONE:
            return dialect
    return _NO_DIALECT


def route_of(connection: HTTPConnection) -> str | None:
    """Its pattern, since the address itself may hold a key."""
    return getattr(connection.scope.get("route"), "path", None)
