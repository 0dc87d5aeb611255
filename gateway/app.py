"""The web application, and the routes that tell how the server is doing."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..voices.errors import RequestError
from . import moshi_http, moshi_socket, native_socket, playground
from .dispatcher import Dispatcher
from .routing import check_key, error_response, refusal


def create_app(dispatcher: Dispatcher) -> FastAPI:
    app = FastAPI(title="voxtick", version=version("voxtick"), openapi_url=None)
    app.state.dispatcher = dispatcher
    app.state.sockets = 0
    for routes in (native_socket, moshi_socket, moshi_http, playground):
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
        dispatcher.ready_model()
        return {"ready": True}

    @app.get("/v1/status")
    async def status() -> dict[str, Any]:
        engine = dispatcher.engine
        return {
            "slots": {"total": dispatcher.slots, "used": dispatcher.used},
            "queued": dispatcher.queued,
            "sockets": app.state.sockets,
            "workers": [
                {"model": dispatcher.model, "device": engine.request.config.device, "pid": engine.pid}
            ],
        }

    @app.get("/v1/voices")
    async def voices(request: Request) -> dict[str, Any]:
        check_key(request)
        info = dispatcher.ready_model()
        return {
            "voices": [{"name": name, "default": name == info.default_voice} for name in sorted(info.voices)],
            "rejected": [],
        }

    return app
