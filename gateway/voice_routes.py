"""`/v1/voices`"""

import asyncio
import tempfile
from typing import BinaryIO, cast

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from ..voices.errors import RequestError
from ..voices.store import add_voice, checked_name, first_folder, remove_voice
from .access import ADMIN_KEY, KEY
from .routing import body_chunks, errors, gateway_of

router = APIRouter(prefix="/v1/voices", tags=["voices"], responses=errors())

MAX_UPLOADS = 16  # at once
FILE = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


@router.get("", dependencies=KEY)
async def voices(request: Request, model: str | None = None) -> Response:
    """`{voices: [{name, default, source}], rejected: [{file, reason}]}`"""
    library = gateway_of(request).models.find(model).library()
    return await asyncio.to_thread(lambda: JSONResponse(library.describe()))


@router.put(
    "/{name:path}",
    dependencies=ADMIN_KEY,
    status_code=201,
    responses={200: {"description": "It has replaced a voice."}},
    openapi_extra={"requestBody": FILE},
)
async def put_voice(request: Request, name: str, model: str | None = None) -> Response:
    """The body is an embedding or an audio file."""
    gateway = gateway_of(request)
    library = gateway.models.find(model).library()
    checked_name(name)
    first_folder(library)
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise RequestError("send the file itself as the body, as curl -T does, and not a form")
    if gateway.uploads >= MAX_UPLOADS:
        raise RequestError(f"the limit is {MAX_UPLOADS} uploads at once", "overloaded")
    gateway.uploads += 1
    try:
        with tempfile.TemporaryFile() as body:
            async for chunk in body_chunks(request, gateway.settings.max_upload_bytes):
                await asyncio.to_thread(body.write, chunk)
            body.seek(0)
            stored, replaced = await asyncio.to_thread(add_voice, library, name, cast(BinaryIO, body))
    finally:
        gateway.uploads -= 1
    return JSONResponse({"name": stored}, 200 if replaced else 201)


@router.delete("/{name:path}", dependencies=ADMIN_KEY, status_code=204)
async def delete_voice(request: Request, name: str, model: str | None = None) -> Response:
    await asyncio.to_thread(remove_voice, gateway_of(request).models.find(model).library(), name)
    return Response(status_code=204)
