"""`voxtick say`"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.console import Console
from rich.progress import Progress

from ..engine.config import parse_config
from ..engine.slots import SAMPLE_RATE
from ..gateway.native_context import Message
from ..gateway.native_wire import Open
from ..gateway.settings import Settings
from ..gateway.text.front_end import FrontEnd, Piece, language_of
from ..voices.errors import VoxtickError
from .options import Device, Language, Model, PronunciationsFile, Voices, choose_model, option, voice_folders
from .output import AUDIO_FORMATS, audio_file
from .speech import speak_locally, speak_remotely
from .text_files import read_pronunciations, read_text


def say(
    context: typer.Context,
    output: Annotated[
        Path, typer.Option("--output", "-o", help=f"The file to write: {', '.join(AUDIO_FORMATS)}.")
    ],
    text: Annotated[str | None, typer.Argument(help="What to say, or - for standard input.")] = None,
    file: Annotated[Path | None, typer.Option("--file", "-f", help="A text file to say.")] = None,
    voice: Annotated[str | None, option("voice", "The voice's name.")] = None,
    seed: Annotated[int | None, option("seed", "Makes the result repeat.", min=0, max=2**64 - 1)] = None,
    speed: Annotated[float, option("speed", "The pitch stays the same.", min=0.5, max=2)] = 1.0,
    language: Language = None,
    pronunciations: PronunciationsFile = None,
    url: Annotated[str | None, option("url", "Use a running server, such as ws://127.0.0.1:8080.")] = None,
    api_key: Annotated[str | None, option("api-key", "The server's key.")] = None,
    model: Model = None,
    voices: Voices = None,
    device: Device = None,
) -> None:
    """Speak a text into an audio file."""
    if (text is None) == (file is None):
        raise VoxtickError("give either a text, - for standard input, or --file")
    if output.suffix.lower() not in AUDIO_FORMATS:
        raise VoxtickError(f"the output's name must end in one of {', '.join(AUDIO_FORMATS)}")
    if text is None or text == "-":
        text = read_text(file)
    if len(text) > Settings.max_queued_text:
        raise VoxtickError(f"the text is longer than {Settings.max_queued_text} characters: split it")
    words = sum(
        isinstance(part, Piece) for part in FrontEnd(Settings().text_options()).feed(text, final=True)
    )
    if not words:
        raise VoxtickError("there is no text to say")
    language_of(language)  # before a model is loaded
    respellings = read_pronunciations(pronunciations)
    request = Open(
        encoding="pcm_f32le",
        voice=voice,
        seed=seed,
        speed=speed,
        language=language,
        pronunciations=respellings,
        background=True,
    )

    typed = {
        name
        for name in ("url", "model")
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE"
    }
    if len(typed) == 2:
        raise VoxtickError("give --model or --url, not both: a server has its own model")
    if url and "model" not in typed:
        events = speak_remotely(url, api_key, request, text)
    else:
        model, device, choice = choose_model(model, device)
        typer.echo(choice, err=True)
        engine = {
            "hf_repo": model,
            "voice_folder": voice_folders(voices),
            "default_voice": voice,
            "device": device,
        }
        events = speak_locally(parse_config(engine), request, text)
    seconds = asyncio.run(_write(events, words, output))
    typer.echo(f"Wrote {seconds:.1f} s to {output}", err=True)


async def _write(events: AsyncGenerator[Message, None], words: int, output: Path) -> float:
    samples = 0
    progress = Progress(console=Console(stderr=True))
    task = progress.add_task("Speaking", total=words)
    try:
        with audio_file(output, SAMPLE_RATE) as writer:
            async with aclosing(events):
                async for event in events:
                    if event["type"] != "ready":  # Not sooner: loading may show download bars of its own.
                        progress.start()
                    if event["type"] == "audio":
                        writer.write(pcm := np.frombuffer(event["data"], "<f4"))
                        samples += len(pcm)
                    elif event["type"] == "word":
                        progress.advance(task)
    finally:
        if progress.live.is_started:
            progress.stop()
    return samples / SAMPLE_RATE
