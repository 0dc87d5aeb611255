"""The web application."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..voices.errors import RequestError
from . import (
    codec_routes,
    health_routes,
    invoke_route,
    model_routes,
    moshi_http,
    moshi_socket,
    native_socket,
    openai_route,
    playground,
    voice_routes,
)
from .access import OriginCheck
from .routing import error_response, refusal
from .state import Gateway

DESCRIPTION = "The HTTP routes. Live speech goes over the websockets `/v1/stream` and `/api/tts_streaming`."
MODULES = (
    native_socket,
    openai_route,
    invoke_route,
    codec_routes,
    model_routes,
    voice_routes,
    health_routes,
    moshi_http,
)


def create_app(gateway: Gateway) -> FastAPI:
    # It serves the docs page's scripts itself, so that they work without the internet.
    app = FastAPIOffline(
        title="voxtick",
        version=version("voxtick"),
        description=DESCRIPTION,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.gateway = gateway
    for module in (*MODULES, playground):
        app.include_router(module.router)
    for path in gateway.settings.moshi_paths:
        app.add_api_websocket_route(path, moshi_socket.tts_streaming)
        app.include_router(moshi_http.speech_router(path))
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
