"""Speaks a text, with an engine of our own or a running server, and yields `/v1/stream`'s messages."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, closing, nullcontext
from functools import partial
from time import monotonic
from typing import Any

import msgpack
import typer
import websockets

from ...common.errors import RequestError, VoxtickError, first_line
from ...common.turns import finish
from ...engine.interface.config import Config, parse_config
from ...engine.interface.family import ModelFamily
from ...engine.interface.messages import loads_for
from ...engine.models.registry import FAMILIES
from ...gateway.api.native.translation import Fields, fields_of, stream_request
from ...gateway.api.native.wire import Open, to_msgpack
from ...gateway.models.table import DEFAULT
from ...gateway.session.gateway import Gateway
from ...gateway.session.session import Session
from ...gateway.settings import Settings
from ...gateway.streams.caller import Caller
from ...gateway.text.front_end import FrontEnd, Piece
from ...gateway.text.markup.kinds import MarkupKind
from ..options.shared import ModelChoice, choose_model, server_url, voice_folders

RETRY_SECONDS, MOST_WAIT_SECONDS = 2, 3600

Speak = Callable[[Open, str], AsyncGenerator[Fields, None]]
SpeechSource = AbstractAsyncContextManager[Speak]


def count_words(*texts: str, keep_markup: list[MarkupKind] | None = None) -> int:
    """Each is for one stream. It refuses what cannot be spoken, before a model is loaded for it."""
    if any(len(text) > Settings.max_queued_text for text in texts):
        raise VoxtickError(f"the text is longer than {Settings.max_queued_text} characters: split it")
    options = Settings().text_options(keep_markup=keep_markup)
    parts = (part for text in texts for part in FrontEnd(options).feed(text, final=True))
    if not (words := sum(isinstance(part, Piece) for part in parts)):
        raise VoxtickError("there is no text to say")
    return words


def choose_speaker(context: typer.Context, slots: int = 1) -> tuple[str, SpeechSource]:
    """Chooses a server by --url, or else a model by --model and its options. Also returns its name."""
    given: dict[str, Any] = context.params
    if uses_server(context):
        # Without the query, which may hold a key.
        return given["url"].partition("?")[0], nullcontext(
            partial(speak_remotely, given["url"], given["api_key"])
        )
    choice, config = choose_engine(context)
    return choice.source, local_speaker(choice.family, config, slots)


def uses_server(context: typer.Context) -> bool:
    typed = {
        name
        for name in context.params
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE"
    }
    if {"url", "model"} <= typed:
        raise VoxtickError("give --model or --url, not both: a server has its own model")
    if not context.params["url"] or "model" in typed:
        return False
    if {"dtype", "codec_dtype", "n_q"} & typed:
        raise VoxtickError("--dtype, --codec-dtype and --n-q are for --model: a server has its own")
    return True


def choose_engine(context: typer.Context) -> tuple[ModelChoice, Config]:
    given: dict[str, Any] = context.params
    choice = choose_model(given["model"], given["device"])
    typer.echo(str(choice), err=True)
    engine = {
        "hf_repo": choice.source,
        "voice_folder": voice_folders(given["voices"]),
        "default_voice": given["voice"],
        "device": choice.device,
        "dtype": given["dtype"],
        "codec_dtype": given["codec_dtype"],
        "n_q": given["n_q"],
    }
    return choice, parse_config(engine)


@asynccontextmanager
async def local_speaker(family: ModelFamily, config: Config, slots: int) -> AsyncIterator[Speak]:
    async def speak(request: Open, text: str) -> AsyncGenerator[Fields, None]:
        opening = finish(stream_request(gateway, request))
        with closing(Session(gateway, Caller(gateway.shared), opening)) as session:
            await session.add_whole(text)
            async for outputs in session.outputs():
                for output in outputs:
                    yield fields_of(output, context=0)

    # With no wait for a restart, a worker's failure is reported at once. A text waits its turn for a slot.
    settings = Settings(restart_wait=0, queue_timeout=24 * 3600)
    gateway = Gateway({DEFAULT: loads_for(family, config, slots)[:1]}, settings, FAMILIES)
    try:
        await gateway.load_first_models()
        yield speak
    finally:
        await gateway.models.close()


async def when_there_is_room(speak: Speak, request: Open, text: str) -> AsyncGenerator[Fields, None]:
    """For the rest of a job whose start would be lost if it failed."""
    deadline, has_begun = monotonic() + MOST_WAIT_SECONDS, False
    while True:
        try:
            async with aclosing(speak(request, text)) as events:
                async for event in events:
                    has_begun |= event["type"] in ("audio", "word")
                    yield event
            return
        except RequestError as error:
            if has_begun or error.code != "overloaded" or monotonic() > deadline:
                raise
            typer.echo(f"Trying again, since {error}", err=True)
        await asyncio.sleep(RETRY_SECONDS)


async def speak_remotely(url: str, key: str | None, request: Open, text: str) -> AsyncGenerator[Fields, None]:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        async with websockets.connect(
            server_url(url, "ws", "/v1/stream"), additional_headers=headers
        ) as socket:
            opening = request.model_dump(exclude_defaults=True) | {"type": "open"}
            for message in (opening, {"type": "text", "text": text}, {"type": "end"}):
                await socket.send(to_msgpack(message | {"context": 0}))
            while (message := msgpack.unpackb(await socket.recv(decode=False)))["type"] != "done":
                if message["type"] == "error":
                    raise RequestError(f"the server says: {message['message']}", message["code"])
                yield message
    except websockets.InvalidStatus as error:
        status = error.response.status_code
        advice = {401: "pass its key with --api-key", 503: "it is full or still starting"}.get(
            status, "check --url"
        )
        code = "overloaded" if status == 503 else "bad_request"
        raise RequestError(f"{url} answered HTTP {status}: {advice}", code) from None
    except (OSError, ValueError, websockets.WebSocketException) as error:
        raise VoxtickError(
            f"cannot speak through {url} ({first_line(error)}): is a server running there?"
        ) from None
