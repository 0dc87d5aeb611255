"""`voxtick say`"""

import asyncio
import signal
import sys
from contextlib import aclosing, closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ...common.errors import VoxtickError
from ...engine.interface.slots import SAMPLE_RATE
from ...gateway.api.native.translation import Fields
from ...gateway.api.native.wire import Open
from ...gateway.text.languages.registry import language_of
from ..files.cues import TimedWord
from ..files.output import AUDIO_FORMATS, audio_file, check_writable
from ..files.script import Passage, parse_speakers, passages
from ..files.subtitles import SUBTITLE_FORMATS, subtitle_file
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
from .speaking_progress import SpeakingProgress
from .speech import SpeechSource, choose_speaker, count_words, when_there_is_room

# A plain WAV file holds 25 hours. These words take that long only if each takes nine seconds.
WORDS_IN_A_WAV = 10_000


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
    speaker: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VOICE", help="The voice for a script's lines that start `NAME:`. Repeatable."
        ),
    ] = None,
    subtitles: Annotated[
        Path | None, typer.Option(help=f"Write the words' times here too: {', '.join(SUBTITLE_FORMATS)}.")
    ] = None,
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
    if subtitles and subtitles.suffix.lower() not in SUBTITLE_FORMATS:
        raise VoxtickError(f"the name of the subtitles must end in one of {', '.join(SUBTITLE_FORMATS)}")
    check_writable(output, subtitles)
    if file and file.resolve() in [each.resolve() for each in (output, subtitles) if each]:
        raise VoxtickError(f"{file} is the text: write to another file")
    if text is None or text == "-":
        text = read_text(file)
    script = passages(text, voice, parse_speakers(speaker or []))
    words = count_words(*(passage.text for passage in script), keep_markup=markup_kinds(keep_markup))
    language_of(language)  # before a model is loaded
    respellings = read_pronunciations(pronunciations)
    request = Open(
        encoding="pcm_f32le",
        seed=seed,
        speed=speed,
        language=language,
        pronunciations=respellings,
        keep_markup=markup_kinds(keep_markup) or None,
        background=True,
    )
    if dry_run or output is None:
        for passage, spoken in zip(script, spoken_words(context, request, script), strict=True):
            typer.echo(" ".join([f"{passage.speaker}:"] * bool(passage.speaker) + spoken))
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that no partial file is left
    seconds = asyncio.run(_write(choose_speaker(context)[1], request, script, words, output, subtitles))
    typer.echo(f"Wrote {seconds:.1f} s to {output}", err=True)


async def _write(
    source: SpeechSource,
    request: Open,
    script: list[Passage],
    words: int,
    output: Path,
    subtitles: Path | None,
) -> float:
    """Everything goes to its file as it comes, so a book takes no more memory than its text."""
    samples = 0
    with (
        subtitle_file(subtitles) if subtitles else nullcontext() as cues,
        audio_file(output, SAMPLE_RATE, may_be_huge=words / request.speed > WORDS_IN_A_WAV) as audio,
        closing(SpeakingProgress(words)) as progress,
    ):
        async with source as speak:
            requests = {each.voice: request.model_copy(update={"voice": each.voice}) for each in script}
            for each in requests.values() if len(requests) > 1 else ():
                async for _ in speak(each, ""):  # so that an unknown voice is not found hours later
                    pass
            for passage in script:
                start_s = samples / SAMPLE_RATE
                begin = partial(when_there_is_room, speak) if samples else speak
                async with aclosing(begin(requests[passage.voice], passage.text)) as events:
                    async for event in events:
                        if event["type"] == "audio":
                            audio.write(pcm := np.frombuffer(event["data"], "<f4"))
                            samples += len(pcm)
                        elif event["type"] == "word":
                            progress.on_word((word := _timed(event, start_s, passage)).stop_s)
                            if cues:
                                cues.add(word)
        progress.finish(samples / SAMPLE_RATE)
    return samples / SAMPLE_RATE


def _timed(word: Fields, offset_s: float, passage: Passage) -> TimedWord:
    start_s, stop_s = (round(offset_s + word[name], 3) for name in ("start_s", "stop_s"))
    return TimedWord(word["text"], word["spoken"], start_s, stop_s, passage.speaker)
