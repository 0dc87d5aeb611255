"""`voxtick say --dry-run`: the words that a text would become."""

import asyncio
from typing import cast

import typer

from ...engine.interface.voices import open_library
from ...gateway.api.native.wire import Open
from ...gateway.settings import Settings
from ...gateway.text.front_end import FrontEnd, Piece
from ...voices.formats import Prepared
from .speech import choose_engine, choose_speaker, uses_server


def spoken_words(context: typer.Context, request: Open, text: str) -> list[str]:
    """No model is loaded. A server has settings of its own, so it is asked to speak and its audio dropped."""
    if uses_server(context):
        return asyncio.run(_ask_server(context, request, text))
    options = Settings().text_options(request.language, request.pronunciations, request.keep_markup)
    if request.language is None:
        options = options.for_voices([_voice_language(context)])
    parts = FrontEnd(options).feed(text, final=True)
    return [part.spoken for part in parts if isinstance(part, Piece) and part.spoken]


def _voice_language(context: typer.Context) -> str | None:
    choice, config = choose_engine(context)
    format = choice.family.voice_format(config)
    library = open_library(choice.family, config, format, lambda raw: cast(Prepared, raw), may_be_empty=False)
    return library.language(library.find(None))


async def _ask_server(context: typer.Context, request: Open, text: str) -> list[str]:
    async with choose_speaker(context)[1] as speak:
        return [event["spoken"] async for event in speak(request, text) if event.get("spoken")]
