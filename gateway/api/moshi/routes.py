"""moshi-server's HTTP routes."""

import platform
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from .access import KEY
from .routing import errors, gateway_of, probe_readiness, read_json, route_of, takes
from .speech_response import Speech, SpeechResponse, gives

router = APIRouter(tags=["moshi-server"], responses=errors())


class SpeechRequest(BaseModel):
    text: str
    voice: str | None = None
    language: str | None = None


@router.get("/api/build_info")
async def build_info(request: Request) -> dict[str, str]:
    """Unmute's health check, so it fails unless the server is ready."""
    probe_readiness(request)
    return {"name": "voxtick", "version": version("voxtick"), "python_version": platform.python_version()}


@router.get("/api/modules_info")
async def modules_info(request: Request) -> list[dict[str, str]]:
    gateway = gateway_of(request)

    def describe(path: str, name: str | None) -> dict[str, str]:
        model = gateway.models.default if name is None else gateway.models.current.get(name)
        used, total = (model.used, model.slots) if model else (0, 0)
        return {"type": "py", "path": path, "used_slots": str(used), "total_slots": str(total)}

    return [describe(*each) for each in gateway.settings.moshi_paths.items()]


async def tts_streaming(request: Request) -> Response:
    """Streams a WAV file. An unknown voice becomes the default one."""
    body, gateway = await read_json(request, SpeechRequest), gateway_of(request)
    model = gateway.models.find(gateway.settings.moshi_paths[str(route_of(request))])
    voice, _ = model.library().or_default(body.voice)
    options = gateway.settings.moshi_text_options(body.language)
    return SpeechResponse(request, Speech(model, body.text, options, [voice]))


def speech_router(path: str) -> APIRouter:
    routes = APIRouter(tags=["moshi-server"], dependencies=KEY, responses=errors() | gives("audio/wav"))
    routes.post(path, response_class=Response, openapi_extra=takes(SpeechRequest))(tts_streaming)
    return routes
