"""`voxtick say --dry-run`: the words that a text would become."""

import asyncio
from collections.abc import Callable
from typing import cast

import typer

from ...engine.interface.voices import open_library
from ...gateway.api.native.wire import Open
from ...gateway.settings import Settings
from ...gateway.text.front_end import FrontEnd, Piece
from ...voices.formats import Prepared
from ..files.script import Passage
from .speech import choose_engine, choose_speaker, uses_server


def spoken_words(context: typer.Context, request: Open, script: list[Passage]) -> list[list[str]]:
    """No model is loaded. A server has settings of its own, so it is asked to speak and its audio dropped."""
    if uses_server(context):
        return asyncio.run(_ask_server(context, request, script))
    options = Settings().text_options(request.language, request.pronunciations, request.keep_markup)
    language_of = _voice_languages(context) if request.language is None else None

    def words_of(passage: Passage) -> list[str]:
        own = options.for_voices([language_of(passage.voice)]) if language_of else options
        parts = FrontEnd(own).feed(passage.text, final=True)
        return [part.spoken for part in parts if isinstance(part, Piece) and part.spoken]

    return list(map(words_of, script))


def _voice_languages(context: typer.Context) -> Callable[[str | None], str | None]:
    choice, config = choose_engine(context)
    format = choice.family.voice_format(config)
    library = open_library(choice.family, config, format, lambda raw: cast(Prepared, raw), may_be_empty=False)
    return lambda voice: library.language(library.find(voice))


async def _ask_server(context: typer.Context, request: Open, script: list[Passage]) -> list[list[str]]:
    async def words_of(passage: Passage) -> list[str]:
        events = speak(request.model_copy(update={"voice": passage.voice}), passage.text)
        return [event["spoken"] async for event in events if event.get("spoken")]

    async with choose_speaker(context)[1] as speak:
        return [await words_of(passage) for passage in script]
