"""`voxtick bench quality`"""

import asyncio
import json
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from rich.console import Console
from rich.progress import Progress, track

from ...bench.listener import WHISPER, WhisperListener, check_whisper
from ...bench.quality_texts import LONG_TEXT, SENTENCES
from ...common.errors import VoxtickError
from ...engine.interface.slots import SAMPLE_RATE
from ...gateway.api.native.wire import Open
from ...gateway.text.languages.registry import language_of
from ..files.output import audio_file, check_writable, whole_file
from ..files.text import read_text
from ..options.shared import (
    CodebooksOption,
    DeviceOption,
    DtypeOption,
    LanguageOption,
    MimiDtypeOption,
    ModelOption,
    VoicesOption,
    option,
)
from .speech import Speak, SpeechSource, choose_speaker, count_words


def quality(
    context: typer.Context,
    model: ModelOption = None,
    url: Annotated[str | None, option("url", "Use a running server, such as ws://127.0.0.1:8080.")] = None,
    api_key: Annotated[str | None, option("api-key", "The server's key.")] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write the results here too.")] = None,
    audio: Annotated[Path | None, typer.Option(help="A folder to keep the speech in, as WAV files.")] = None,
    texts_file: Annotated[
        Path | None, typer.Option("--texts", help="A file of your own texts, one on each line.")
    ] = None,
    language: LanguageOption = None,
    whisper: Annotated[str, typer.Option(help="The model that reads: a Hub id or a folder.")] = WHISPER,
    streams: Annotated[int, typer.Option(min=1, max=64, help="Texts that are spoken at once.")] = 4,
    seed: Annotated[int, typer.Option(min=0, max=2**63, help="Of the first text. The rest count on.")] = 0,
    voice: Annotated[str | None, option("voice", "The voice's name.")] = None,
    voices: VoicesOption = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    codec_dtype: MimiDtypeOption = None,
    n_q: CodebooksOption = None,
) -> None:
    """Speak sentences and a long text through a model or a server, and have Whisper read them."""
    check_writable(json_file)
    language_of(language)
    if language not in (None, "", "en") and not texts_file:
        raise VoxtickError(f"the built-in texts are in English: give --texts for {language}")
    # The long one goes first, so that the sentences are spoken beside it.
    texts = _read_texts(texts_file) if texts_file else [LONG_TEXT, *SENTENCES]
    subject, speaker = choose_speaker(context, streams)
    check_whisper(whisper)
    if audio:
        _make_folder(audio)

    request = Open(encoding="pcm_f32le", voice=voice, language=language, background=True)
    requests = [request.model_copy(update={"seed": seed + index}) for index in range(len(texts))]
    errors = Console(stderr=True)
    clips = asyncio.run(_speak_all(speaker, requests, texts, streams, errors))
    if audio:
        for index, clip in enumerate(clips):
            with audio_file(audio / f"{index:02}.wav", SAMPLE_RATE) as writer:
                writer.write(clip)

    listener = WhisperListener(whisper, language or "en")
    shown = track(clips, "Reading", console=errors, transient=True, disable=not errors.is_terminal)
    utterances = [_score(listener, text, clip) for text, clip in zip(texts, shown, strict=True)]
    wrong, words = (sum(each[key] for each in utterances) for key in ("errors", "words"))
    rate = wrong / max(words, 1)
    for each in utterances:
        if each["errors"]:
            typer.echo(f"Text:  {each['text']}\nHeard: {each['heard']}\n")
    seconds = sum(each["seconds"] for each in utterances)
    typer.echo(f"{subject}: word error rate {rate:.1%}, {wrong} in {words} words and {seconds:.0f} s")
    if json_file:
        settings = {"model": subject, "dtype": dtype, "codec_dtype": codec_dtype, "n_q": n_q}
        settings |= {"voice": voice, "seed": seed, "whisper": whisper}
        results = settings | {"word_error_rate": rate, "utterances": utterances}
        with whole_file(json_file) as target:
            target.write(json.dumps(results, indent=1).encode())


def _read_texts(file: Path) -> list[str]:
    if not (texts := [line.strip() for line in read_text(file).splitlines() if line.strip()]):
        raise VoxtickError(f"{file} has no text to say")
    return texts


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise VoxtickError(f"cannot make the folder {folder}: {error.strerror}") from None


async def _speak_all(
    speaker: SpeechSource, requests: list[Open], texts: list[str], streams: int, console: Console
) -> list[np.ndarray]:
    progress = Progress(console=console, transient=True, disable=not console.is_terminal)
    task = progress.add_task("Speaking", total=sum(map(count_words, texts)))
    turns = asyncio.Semaphore(streams)

    async def in_turn(request: Open, text: str) -> np.ndarray:
        async with turns:
            return await _record(speak, request, text, lambda: progress.advance(task))

    async with speaker as speak:
        try:
            with progress:
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(in_turn(*each)) for each in zip(requests, texts, strict=True)]
        except* VoxtickError as failures:
            raise failures.exceptions[0] from None
    return [each.result() for each in tasks]


async def _record(speak: Speak, request: Open, text: str, on_word: Callable[[], None]) -> np.ndarray:
    data = bytearray()
    async with aclosing(speak(request, text)) as events:
        async for event in events:
            if event["type"] == "audio":
                data += event["data"]
            elif event["type"] == "word":
                on_word()
    return np.frombuffer(data, "<f4")


def _score(listener: WhisperListener, text: str, clip: np.ndarray) -> dict[str, Any]:
    heard = listener.hear(clip)
    errors, words = listener.errors([text], [heard])
    return {
        "text": text,
        "heard": heard,
        "errors": errors,
        "words": words,
        "seconds": len(clip) / SAMPLE_RATE,
    }
