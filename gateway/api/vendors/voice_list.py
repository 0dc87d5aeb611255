"""A model's voices, for the lists that each service has."""

import asyncio
from collections.abc import Callable
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from ...web.dialect import gateway_of

Voice = dict[str, Any]  # as `/v1/voices` describes one


async def voice_list(
    request: Request, answer: Callable[[list[Voice]], object], search: str | None = None
) -> Response:
    """`answer` is given them in the order of their names. There may be thousands, so it runs in a thread."""
    gateway = gateway_of(request)
    library = gateway.foreign_names.choose(request.query_params.get("model"), None)[0].voices.library
    wanted = (search or "").casefold()

    def respond() -> Response:
        voices = library.describe()["voices"]
        return JSONResponse(answer([voice for voice in voices if wanted in voice["name"].casefold()]))

    return await asyncio.to_thread(respond)


async def one_voice(request: Request, name: str, answer: Callable[[Voice], object]) -> Response:
    """The voice that would speak if a request named this one."""
    model, voice = gateway_of(request).foreign_names.choose(None, name)
    library = model.voices.library
    return JSONResponse(answer(library.describe_voice(library.find(voice))))
