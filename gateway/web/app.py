"""The web application."""

from collections.abc import Iterable
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ...common.errors import RequestError
from ..session.gateway import Gateway
from .access import OriginCheck
from .dialect import Dialect
from .errors import error_response, refusal
from .openapi import with_path_examples

DESCRIPTION = "The HTTP routes. Live speech goes over the websockets `/v1/stream` and `/api/tts_streaming`."


def create_app(gateway: Gateway, dialects: Iterable[Dialect]) -> FastAPI:
    # It serves Swagger UI's files, so that the playground's `/docs` works without the internet.
    app = FastAPIOffline(
        title="voxtick",
        version=version("voxtick"),
        description=DESCRIPTION,
        docs_url=None,
        redoc_url=None,
    )
    plain_document = app.openapi
    app.openapi = lambda: with_path_examples(plain_document())
    app.state.gateway = gateway
    app.state.dialect_of_route = []
    for dialect in dialects:
        app.include_router(router := dialect.router_for(gateway.settings))
        app.state.dialect_of_route += [(route, dialect) for route in router.routes]
    if origins := gateway.settings.allow_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    app.add_middleware(OriginCheck)

    @app.exception_handler(RequestError)
    async def refused(request: Request, error: RequestError) -> Response:
        return refusal(request, error)

    @app.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        response = error_response(request, RequestError(error.detail), error.status_code)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(ClientDisconnect)
    async def body_cut_short(request: Request, error: ClientDisconnect) -> Response:
        return error_response(request, RequestError("the body is incomplete"))

    @app.exception_handler(Exception)
    async def own_fault(request: Request, error: Exception) -> Response:
        return error_response(request, RequestError("the server failed: see its log", "internal"), 500)

    return app
