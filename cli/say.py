"""`voxtick say`"""

import asyncio
import codecs
import os
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing, suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from ..engine.config import parse_config
from ..engine.slots import SAMPLE_RATE, Sampling
from ..gateway.audio import AudioWriter
from ..gateway.settings import MAX_QUEUED_CHARACTERS
from ..gateway.stream import Audio, Event
from ..gateway.text import Piece, split_text
from ..voices.errors import VoxtickError
from .options import Device, Model, Voices, choose_model, option
from .speech import speak_locally, speak_remotely

FORMATS = {  # suffix -> container, codec
    ".wav": ("wav", "pcm_s16le"),
    ".flac": ("flac", "flac"),
    ".mp3": ("mp3", "libmp3lame"),
    ".ogg": ("ogg", "libopus"),
    ".opus": ("ogg", "libopus"),
}


def say(
    context: typer.Context,
    output: Annotated[Path, typer.Option("--output", "-o", help=f"The file to write: {', '.join(FORMATS)}.")],
    text: Annotated[str | None, typer.Argument(help="What to say, or - for standard input.")] = None,
    file: Annotated[Path | None, typer.Option("--file", "-f", help="A text file to say.")] = None,
    voice: Annotated[str | None, option("voice", "The voice's name.")] = None,
    seed: Annotated[int | None, option("seed", "Makes the result repeat.", min=0, max=2**64 - 1)] = None,
    url: Annotated[str | None, option("url", "Use a running server, such as ws://127.0.0.1:8080.")] = None,
    api_key: Annotated[str | None, option("api-key", "The server's key.")] = None,
    model: Model = None,
    voices: Voices = None,
    device: Device = None,
) -> None:
    """Speak a text into an audio file."""
    if (text is None) == (file is None):
        raise VoxtickError("give either a text, - for standard input, or --file")
    if output.suffix.lower() not in FORMATS:
        raise VoxtickError(f"the output's name must end in one of {', '.join(FORMATS)}")
    if text is None or text == "-":
        text = _read_text(file)
    if len(text) > MAX_QUEUED_CHARACTERS:
        raise VoxtickError(f"the text is longer than {MAX_QUEUED_CHARACTERS} characters: split it")
    words = sum(isinstance(part, Piece) for part in split_text(text))
    if not words:
        raise VoxtickError("there is no text to say")

    typed = {
        name
        for name in ("url", "model")
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE"
    }
    if len(typed) == 2:
        raise VoxtickError("give --model or --url, not both: a server has its own model")
    if url and "model" not in typed:
        events = speak_remotely(url, api_key, text, voice, seed)
    else:
        model, device = choose_model(model, device)
        engine = {"hf_repo": model, "voice_folder": voices, "default_voice": voice, "device": device}
        events = speak_locally(parse_config(engine), text, Sampling(seed=seed))
    seconds = asyncio.run(_write(events, words, output))
    typer.echo(f"Wrote {seconds:.1f} s to {output}", err=True)


def _read_text(file: Path | None) -> str:
    try:
        data = sys.stdin.buffer.read() if file is None else file.read_bytes()
    except OSError as error:
        raise VoxtickError(f"cannot read {file}: {error.strerror}") from None
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if utf16 else ("utf-8-sig", "cp1252"):
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := data.decode(encoding)):
                return text
    raise VoxtickError(f"{file or 'standard input'} is not plain text: save it as UTF-8")


async def _write(events: AsyncGenerator[Event, None], words: int, output: Path) -> float:
    """The file appears only once it is whole, so a failure leaves an older one as it was."""
    partial = output.with_name(f".{output.name}.{os.getpid()}.part")
    samples = 0
    progress = Progress(console=Console(stderr=True))
    task = progress.add_task("Speaking", total=words)
    try:
        with (
            partial.open("wb") as target,
            closing(AudioWriter(target, *FORMATS[output.suffix.lower()])) as writer,
        ):
            async with aclosing(events):
                async for event in events:
                    progress.start()  # Not sooner: loading may show download bars of its own.
                    if isinstance(event, Audio):
                        writer.write(event.pcm)
                        samples += len(event.pcm)
                    else:
                        progress.advance(task)
        partial.replace(output)
    except OSError as error:
        raise VoxtickError(f"cannot write {output}: {error.strerror}") from None
    finally:
        if progress.live.is_started:
            progress.stop()
        with suppress(OSError):
            partial.unlink()
    return samples / SAMPLE_RATE
