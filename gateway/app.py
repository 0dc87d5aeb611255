"""The web application, and the routes that tell how the server is doing."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..voices.errors import RequestError
from . import moshi_http, moshi_socket, native_socket, playground, voice_routes
from .dispatcher import Dispatcher
from .routing import error_response, refusal


def create_app(dispatcher: Dispatcher) -> FastAPI:
    app = FastAPI(title="voxtick", version=version("voxtick"), openapi_url=None)
    app.state.dispatcher = dispatcher
    app.state.sockets = app.state.uploads = 0
    for routes in (native_socket, moshi_socket, moshi_http, voice_routes, playground):
        app.include_router(routes.router)

    @app.exception_handler(RequestError)
    async def refused(request: Request, error: RequestError) -> Response:
        return refusal(error)

    @app.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        return error_response(error.status_code, error.detail)

    @app.exception_handler(ClientDisconnect)
    async def body_cut_short(request: Request, error: ClientDisconnect) -> Response:
        return error_response(400, "the body is incomplete")

    @app.get("/readyz")
    async def readyz() -> dict[str, bool]:
        dispatcher.library()
        return {"ready": True}

    @app.get("/v1/status")
    async def status() -> dict[str, Any]:
        engine = dispatcher.engine
        return {
            "slots": {"total": dispatcher.slots, "used": dispatcher.used},
            "capacity": dispatcher.capacity,
            "queued": dispatcher.queued,
            "sockets": app.state.sockets,
            "workers": [
                {"model": dispatcher.model, "device": engine.request.config.device, "pid": engine.pid}
            ],
        }

    return app
