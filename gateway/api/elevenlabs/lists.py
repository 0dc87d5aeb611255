"""ElevenLabs' lists of voices and models."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field
from starlette.datastructures import Headers
from starlette.routing import Match
from starlette.types import Scope

from ...web.access import KEY
from ...web.bodies import read_query
from ...web.dialect import gateway_of
from ..models import describe
from ..vendors.voice_list import Voice, one_voice, voice_list
from .wire import KEY_HEADER


class _RouteForItsClients(APIRoute):
    """For a path that is ours too, where one answer cannot serve both."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        is_theirs = scope.get("method") == "GET" and KEY_HEADER in Headers(scope=scope)
        return super().matches(scope) if is_theirs else (Match.NONE, {})


def add_routes(router: APIRouter) -> None:
    router.get("/v2/voices", dependencies=KEY)(elevenlabs_voices)
    for path, endpoint in (("/v1/models", _models), ("/v1/voices/{id:path}", _voice)):
        router.add_api_route(
            path,
            endpoint,
            dependencies=KEY,
            include_in_schema=False,
            route_class_override=_RouteForItsClients,
        )


def with_elevenlabs_fields(voice: Voice) -> Voice:
    labels = {"language": voice["language"]} if voice["language"] else {}
    return voice | {"voice_id": voice["name"], "category": "premade", "labels": labels}


class Page(BaseModel):
    page_size: int = Field(default=100, ge=1)
    next_page_token: str = ""  # the last name of the page before
    search: str | None = None

    def of(self, voices: list[Voice]) -> dict[str, Any]:
        rest = [voice for voice in voices if voice["name"] > self.next_page_token]
        page, has_more = rest[: self.page_size], len(rest) > self.page_size
        return {
            "voices": list(map(with_elevenlabs_fields, page)),
            "has_more": has_more,
            "total_count": len(voices),
            "next_page_token": page[-1]["name"] if has_more else None,
        }


async def elevenlabs_voices(request: Request) -> Response:
    """It takes `page_size`, `next_page_token` and `search`."""
    page = read_query(request.query_params, Page)
    return await voice_list(request, page.of, page.search)


async def _voice(request: Request, id: str) -> Response:
    return await one_voice(request, id, with_elevenlabs_fields)


async def _models(request: Request) -> list[dict[str, Any]]:
    gateway = gateway_of(request)
    return [
        describe(gateway, model).model_dump()
        | {"model_id": name, "can_do_text_to_speech": not model.info.codes, "languages": []}
        for name, model in gateway.models.current.items()
    ]
