"""`/v1/voices`"""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from ...voices.store import add_voice, checked_name, first_folder, remove_voice
from ..web.access import ADMIN_KEY, KEY
from ..web.bodies import uploaded_file
from ..web.dialect import gateway_of
from ..web.openapi import FILE_BODY, error_responses
from .elevenlabs.lists import with_elevenlabs_fields

router = APIRouter(prefix="/v1/voices", tags=["voices"], responses=error_responses())


@router.get("", dependencies=KEY)
async def voices(request: Request, model: str | None = None) -> Response:
    """`{voices: [{name, default, source, language, speakers}], rejected: [{file, reason}]}`

    ElevenLabs has this path too, so each voice also has its fields.
    """
    library = gateway_of(request).models.find(model).voices.library

    def respond() -> Response:
        listing = library.describe()
        return JSONResponse(listing | {"voices": list(map(with_elevenlabs_fields, listing["voices"]))})

    return await asyncio.to_thread(respond)


@router.put(
    "/{name:path}",
    dependencies=ADMIN_KEY,
    status_code=201,
    responses={200: {"description": "It has replaced a voice."}},
    openapi_extra=FILE_BODY,
)
async def put_voice(request: Request, name: str, model: str | None = None) -> Response:
    """The body is an embedding or an audio file."""
    library = gateway_of(request).models.find(model).voices.library
    checked_name(name)
    first_folder(library)
    async with uploaded_file(request) as body:
        stored, replaced = await asyncio.to_thread(add_voice, library, name, body)
    return JSONResponse({"name": stored}, 200 if replaced else 201)


@router.delete("/{name:path}", dependencies=ADMIN_KEY, status_code=204)
async def delete_voice(request: Request, name: str, model: str | None = None) -> Response:
    await asyncio.to_thread(remove_voice, gateway_of(request).models.find(model).voices.library, name)
    return Response(status_code=204)
