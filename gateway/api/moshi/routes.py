"""moshi-server's routes. Each path of its config file has a websocket, and takes a POST too."""

import platform
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from ...settings import Settings
from ...web.access import KEY
from ...web.audio_body import AudioBody
from ...web.bodies import read_json
from ...web.dialect import gateway_of, route_of
from ...web.errors import probe_readiness
from ...web.openapi import audio_responses, error_responses, json_body
from ...web.speech_response import SpeechResponse
from . import socket


class SpeechRequest(BaseModel):
    text: str
    voice: str | None = None
    language: str | None = None


async def build_info(request: Request) -> dict[str, str]:
    """Unmute's health check, so it fails unless the server is ready."""
    probe_readiness(request)
    return {"name": "voxtick", "version": version("voxtick"), "python_version": platform.python_version()}


async def modules_info(request: Request) -> list[dict[str, str]]:
    gateway = gateway_of(request)

    def describe(path: str, name: str | None) -> dict[str, str]:
        model = gateway.models.default if name is None else gateway.models.current.get(name)
        used, total = (model.allocator.used, model.allocator.slots) if model else (0, 0)
        return {"type": "py", "path": path, "used_slots": str(used), "total_slots": str(total)}

    return [describe(*each) for each in gateway.settings.moshi_paths.items()]


async def tts_streaming(request: Request) -> Response:
    """Streams a WAV file. An unknown voice becomes the default one."""
    body, gateway = await read_json(request, SpeechRequest), gateway_of(request)
    model = gateway.models.find(gateway.settings.moshi_paths[str(route_of(request))])
    voice, _ = model.voices.library.or_default(body.voice)
    options = gateway.settings.moshi_text_options(body.language)
    return SpeechResponse(request, model, body.text, options, AudioBody.of_type("wav"), voices=[voice])


def router_for(settings: Settings) -> APIRouter:
    router = APIRouter(tags=["moshi-server"], responses=error_responses())
    router.get("/api/build_info")(build_info)
    router.get("/api/modules_info")(modules_info)
    for path in settings.moshi_paths:
        router.add_api_websocket_route(path, socket.tts_streaming)
        router.post(
            path,
            dependencies=KEY,
            response_class=Response,
            responses=audio_responses("audio/wav"),
            openapi_extra=json_body(SpeechRequest),
        )(tts_streaming)
    return router
