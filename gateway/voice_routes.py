"""`/v1/voices`"""

import asyncio
import tempfile
from typing import BinaryIO, cast

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from ..voices.errors import RequestError
from ..voices.store import add_voice, checked_name, first_folder, remove_voice
from .routing import body_chunks, check_admin_key, check_key, dispatcher_of

router = APIRouter(prefix="/v1/voices")

MAX_UPLOADS = 16  # at once


@router.get("")
async def voices(request: Request) -> Response:
    check_key(request)
    library = dispatcher_of(request).library()
    return await asyncio.to_thread(lambda: JSONResponse(library.describe()))


@router.put("/{name:path}")
async def put_voice(request: Request, name: str) -> Response:
    """The body is an embedding or an audio file."""
    check_admin_key(request)
    dispatcher, state = dispatcher_of(request), request.app.state
    library = dispatcher.library()
    checked_name(name)
    first_folder(library)
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise RequestError("send the file itself as the body, as curl -T does, and not a form")
    if state.uploads >= MAX_UPLOADS:
        raise RequestError(f"the limit is {MAX_UPLOADS} uploads at once", "overloaded")
    state.uploads += 1
    try:
        with tempfile.TemporaryFile() as body:
            async for chunk in body_chunks(request, dispatcher.settings.max_upload_bytes):
                await asyncio.to_thread(body.write, chunk)
            body.seek(0)
            stored, replaced = await asyncio.to_thread(add_voice, library, name, cast(BinaryIO, body))
    finally:
        state.uploads -= 1
    return JSONResponse({"name": stored}, 200 if replaced else 201)


@router.delete("/{name:path}")
async def delete_voice(request: Request, name: str) -> Response:
    check_admin_key(request)
    await asyncio.to_thread(remove_voice, dispatcher_of(request).library(), name)
    return Response(status_code=204)
