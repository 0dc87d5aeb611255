"""`voxtick bench`"""

import json
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Column, Table

from ..bench.shapes import SHAPES
from ..bench.step import Job, in_fresh_process, make_checkpoint, measure
from ..engine.config import PIPER_MODEL, parse_config
from ..voices.errors import SetupError, VoxtickError
from .bench_load import load
from .options import Codebooks, Device, Dtype, Eager, Voices, default_device, voice_folders

app = typer.Typer(help="Measure the engine.", no_args_is_help=True)
app.command()(load)

COLUMNS = {
    "tick_p50_ms": "Tick p50 ms",
    "tick_p99_ms": "Tick p99 ms",
    "first_audio_ms": "First audio ms",
    "audio_per_second": "Audio s per s",
    "peak_memory_mb": "Peak MB",
}
Size = Annotated[str, typer.Option(help=f"Of the synthetic checkpoint: {', '.join(SHAPES)}.")]


@app.command()
def step(
    model: Annotated[
        str | None, typer.Option(help="A Hub id or a folder. Default: a synthetic checkpoint.")
    ] = None,
    size: Size = "full",
    batch_sizes: Annotated[
        str | None, typer.Option(help="Such as 1,8,64. Default: 1,16,64,256 on a GPU, 1,4 on a CPU.")
    ] = None,
    frames: Annotated[int, typer.Option(min=1, help="Ticks with audio to time at each batch size.")] = 100,
    words: Annotated[int, typer.Option(min=1, help="The mean length of an utterance.")] = 20,
    baseline: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="moshi-server's tts.py, to run as well.")
    ] = None,
    profile: Annotated[
        Path | None, typer.Option(help="Write a Chrome trace of the last batch size here.")
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write the results here too.")] = None,
    voices: Voices = None,
    device: Device = None,
    dtype: Dtype = None,
    n_q: Codebooks = None,
    eager: Eager = False,
) -> None:
    """Sweep batch sizes with every slot busy."""
    device = device or default_device()
    sizes = _parse_sizes(batch_sizes or ("1,16,64,256" if device.startswith("cuda") else "1,4"))
    if model == PIPER_MODEL:
        raise VoxtickError("bench step measures Kyutai's model; Piper's ticks only hand out frames")
    for file in filter(None, (profile, json_file)):
        if file.is_dir() or not file.parent.is_dir():
            raise VoxtickError(f"cannot write {file}: name a file in a folder that exists")

    with tempfile.TemporaryDirectory(prefix="voxtick-") as scratch:
        config = parse_config(
            {
                "hf_repo": model or scratch,
                "voice_folder": voice_folders(voices),
                "device": device,
                "dtype": dtype,
                "eager": eager,
                "n_q": n_q,
            }
        )
        if model is None:
            checkpoint(Path(scratch), size)
        jobs = []
        for slots in sizes:
            jobs.append(Job(config, slots, frames, words, trace=profile if slots == sizes[-1] else None))
            jobs += [Job(config, slots, frames, words, baseline)] if baseline else []
        results: list[dict[str, Any]] = []
        for job in track(jobs, "Measuring", console=Console(stderr=True), transient=True):
            row = {"slots": job.slots, "engine": "moshi-server" if job.baseline else "voxtick"}
            try:
                results.append(row | in_fresh_process(measure, job))
            except SetupError as error:
                if not results:
                    raise
                results.append(row | {"error": str(error)})  # The sizes that did fit are still of use.

    subject = model or f"synthetic {size} checkpoint (random weights)"
    _print_table(subject, results)
    if json_file:
        json_file.write_text(json.dumps({"model": subject, "n_q": n_q, "results": results}, indent=1))


@app.command()
def checkpoint(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")], size: Size = "full"
) -> None:
    """Write a checkpoint with random weights. It makes noise, not speech."""
    if size not in SHAPES:
        raise VoxtickError(f"--size is one of {', '.join(SHAPES)}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise VoxtickError(f"{folder} is not an empty folder, and its files could be overwritten")
    typer.echo(f"Writing a {size} checkpoint with random weights", err=True)
    in_fresh_process(make_checkpoint, folder, size)


def _parse_sizes(text: str) -> list[int]:
    sizes = text.replace(",", " ").split()
    if not sizes or not all(size.isdecimal() and int(size) for size in sizes):
        raise VoxtickError(f"--batch-sizes takes positive numbers such as 1,8,64, not {text!r}")
    return [int(size) for size in sizes]


def _print_table(subject: str, results: list[dict[str, Any]]) -> None:
    table = Table("Slots", Column("Engine", no_wrap=True), box=box.SIMPLE_HEAD)
    for heading in COLUMNS.values():
        table.add_column(heading, justify="right")
    for row in results:
        figures = (
            []
            if "error" in row
            else [f"{row[key]:.{2 if row[key] < 10 else 1 if row[key] < 100 else 0}f}" for key in COLUMNS]
        )
        table.add_row(str(row["slots"]), row["engine"], *figures)
    console = Console(markup=False, highlight=False)
    console.print(f"{subject}, {results[0]['dtype']}, {results[0]['hardware']}", table)
    for row in results:
        if "error" in row:
            console.print(f"{row['engine']} at {row['slots']} slots: {row['error']}")
