"""`voxtick say`"""

import asyncio
from contextlib import aclosing
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.console import Console
from rich.progress import Progress

from ...common.errors import VoxtickError
from ...engine.interface.slots import SAMPLE_RATE
from ...gateway.api.native.wire import Open
from ...gateway.text.languages.registry import language_of
from ..files.output import AUDIO_FORMATS, audio_file
from ..files.text import read_pronunciations, read_text
from ..options.shared import (
    CodebooksOption,
    DeviceOption,
    DtypeOption,
    KeepMarkupOption,
    LanguageOption,
    MimiDtypeOption,
    ModelOption,
    PronunciationsOption,
    VoicesOption,
    markup_kinds,
    option,
)
from .dry_run import spoken_words
from .speech import SpeechSource, choose_speaker, count_words


def say(
    context: typer.Context,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=f"The file to write: {', '.join(AUDIO_FORMATS)}.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the words that would be spoken, and write no file.")
    ] = False,
    text: Annotated[str | None, typer.Argument(help="What to say, or - for standard input.")] = None,
    file: Annotated[Path | None, typer.Option("--file", "-f", help="A text file to say.")] = None,
    voice: Annotated[str | None, option("voice", "The voice's name.")] = None,
    seed: Annotated[int | None, option("seed", "Makes the result repeat.", min=0, max=2**64 - 1)] = None,
    speed: Annotated[float, option("speed", "The pitch stays the same.", min=0.5, max=2)] = 1.0,
    language: LanguageOption = None,
    pronunciations: PronunciationsOption = None,
    keep_markup: KeepMarkupOption = None,
    url: Annotated[str | None, option("url", "Use a running server, such as ws://127.0.0.1:8080.")] = None,
    api_key: Annotated[str | None, option("api-key", "The server's key.")] = None,
    model: ModelOption = None,
    voices: VoicesOption = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    codec_dtype: MimiDtypeOption = None,
    n_q: CodebooksOption = None,
) -> None:
    """Speak a text into an audio file."""
    if (text is None) == (file is None):
        raise VoxtickError("give either a text, - for standard input, or --file")
    if output is None and not dry_run:
        context.fail("Give the file to write with --output, or use --dry-run.")
    if output and output.suffix.lower() not in AUDIO_FORMATS:
        raise VoxtickError(f"the output's name must end in one of {', '.join(AUDIO_FORMATS)}")
    if text is None or text == "-":
        text = read_text(file)
    words = count_words(text)
    language_of(language)  # before a model is loaded
    respellings = read_pronunciations(pronunciations)
    request = Open(
        encoding="pcm_f32le",
        voice=voice,
        seed=seed,
        speed=speed,
        language=language,
        pronunciations=respellings,
        keep_markup=markup_kinds(keep_markup) or None,
        background=True,
    )
    if dry_run or output is None:
        typer.echo(" ".join(spoken_words(context, request, text)))
        return
    _, speaker = choose_speaker(context)
    seconds = asyncio.run(_write(speaker, request, text, words, output))
    typer.echo(f"Wrote {seconds:.1f} s to {output}", err=True)


async def _write(speaker: SpeechSource, request: Open, text: str, words: int, output: Path) -> float:
    samples = 0
    progress = Progress(console=Console(stderr=True))
    task = progress.add_task("Speaking", total=words)
    try:
        with audio_file(output, SAMPLE_RATE) as writer:
            async with speaker as speak, aclosing(speak(request, text)) as events:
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
