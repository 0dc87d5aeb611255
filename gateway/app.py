"""The web application, and the routes that tell how the server is doing."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..voices.errors import RequestError
from . import moshi_http, moshi_socket
from .dispatcher import Dispatcher
from .routing import error_response, refusal


def create_app(dispatcher: Dispatcher, model: str, device: str) -> FastAPI:
    app = FastAPI(title="voxtick", version=version("voxtick"), openapi_url=None)
    app.state.dispatcher = dispatcher
    app.include_router(moshi_socket.router)
    app.include_router(moshi_http.router)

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
        return {
            "slots": {"total": dispatcher.slots, "used": dispatcher.used},
            "queued": dispatcher.queued,
            "workers": [{"model": model, "device": device, "pid": dispatcher.engine.pid}],
        }

    return app
