"""The voices of all the models, for the lists that each service has."""

import asyncio
from collections.abc import Callable
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from ....voices.formats import NoVoices
from ...models.loaded import LoadedModel
from ...web.dialect import gateway_of

Voice = dict[str, Any]  # as `/v1/voices` describes one


async def voice_list(
    request: Request, answer: Callable[[list[Voice]], object], search: str | None = None
) -> Response:
    """`answer` is given them in the order of their names. There may be thousands, so it runs in a thread."""
    gateway = gateway_of(request)
    named = request.query_params.get("model")
    models = [gateway.foreign_names.choose(named, None)[0]]
    models += [] if named else [each for each in gateway.models.current.values() if _has_voices(each)]
    wanted = (search or "").casefold()

    def respond() -> Response:
        voices: dict[str, Voice] = {}
        for model in dict.fromkeys(models):
            voices = {voice["name"]: voice for voice in model.voices.library.describe()["voices"]} | voices
        return JSONResponse(answer([voices[name] for name in sorted(voices) if wanted in name.casefold()]))

    return await asyncio.to_thread(respond)


def _has_voices(model: LoadedModel) -> bool:
    return not isinstance(model.info.voices, NoVoices)


async def one_voice(request: Request, name: str, answer: Callable[[Voice], object]) -> Response:
    """The voice that would speak if a request named this one."""
    model, voice = gateway_of(request).foreign_names.choose(None, name)
    library = model.voices.library
    return JSONResponse(answer(library.describe_voice(library.find(voice))))
