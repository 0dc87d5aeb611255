"""`voxtick bench`"""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Column, Table

from ..bench import step_report
from ..bench.plots import check_plot_file
from ..bench.shapes import CODECS, SHAPES
from ..bench.step import Job, in_fresh_process, make_checkpoint, measure
from ..engine.codecs.files import is_codec
from ..engine.config import BUILT_IN_MODELS, Config, parse_config
from ..voices.errors import SetupError, VoxtickError
from .bench_load import load
from .options import Codebooks, Device, Dtype, Eager, Voices, default_device, voice_folders

app = typer.Typer(help="Measure the engine.", no_args_is_help=True)
app.command()(load)

Model = Annotated[str | None, typer.Option(help="A Hub id or a path. Default: a synthetic checkpoint.")]
Size = Annotated[str, typer.Option(help=f"Of the synthetic checkpoint: {', '.join(SHAPES)}.")]
Codec = Annotated[str | None, typer.Option(help=f"A synthetic codec instead: {', '.join(CODECS)}.")]


@app.command()
def step(
    model: Model = None,
    size: Size = "full",
    codec: Codec = None,
    frames_per_step: Annotated[int, typer.Option(min=1, max=64, help="For a codec. The server takes 1.")] = 1,
    batch_sizes: Annotated[
        str | None, typer.Option(help="Such as 1,8,64. Default: 1,16,64,256 on a GPU, 1,4 on a CPU.")
    ] = None,
    frames: Annotated[int, typer.Option(min=1, help="Ticks with audio to time at each batch size.")] = 100,
    words: Annotated[int, typer.Option(min=1, help="The mean length of an utterance.")] = 20,
    baseline: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="moshi-server's tts.py, to run as well.")
    ] = None,
    baseline_up_to: Annotated[
        int | None, typer.Option(help="The largest batch size for the baseline.")
    ] = None,
    profile: Annotated[
        Path | None, typer.Option(help="Write a Chrome trace of the last batch size here.")
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write the results here too.")] = None,
    markdown: Annotated[Path | None, typer.Option(help="Write the table here, for a document.")] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the results in this .png, .svg or .pdf file.")
    ] = None,
    voices: Voices = None,
    device: Device = None,
    dtype: Dtype = None,
    n_q: Codebooks = None,
    eager: Eager = False,
) -> None:
    """Sweep batch sizes with every slot busy."""
    device = device or default_device()
    sizes = _parse_sizes(batch_sizes or ("1,16,64,256" if device.startswith("cuda") else "1,4"))
    for file in filter(None, (profile, json_file, markdown, plot)):
        if file.is_dir() or not file.parent.is_dir():
            raise VoxtickError(f"cannot write {file}: name a file in a folder that exists")
    if plot:
        check_plot_file(plot)

    settings = {"voice_folder": voice_folders(voices), "dtype": dtype, "eager": eager, "n_q": n_q}
    with _subject(model, size, device, codec, **settings) as (subject, config):
        codec_frames = frames_per_step if is_codec(config) else None
        if codec_frames and baseline:
            raise VoxtickError("--baseline runs Kyutai's model: leave it out for a codec")
        if frames_per_step > 1 and not codec_frames:
            raise VoxtickError("--frames-per-step is for a codec")
        subject += f", {frames_per_step} frames a step" * (frames_per_step > 1)
        jobs = []
        for slots in sizes:
            trace = profile if slots == sizes[-1] else None
            jobs.append(Job(config, slots, frames, words, trace=trace, codec_frames=codec_frames))
            if baseline and slots <= (baseline_up_to or slots):
                jobs.append(Job(config, slots, frames, words, baseline))
        results: list[dict[str, Any]] = []
        for job in track(jobs, "Measuring", console=Console(stderr=True), transient=True):
            row = {"slots": job.slots, "engine": "moshi-server" if job.baseline else "voxtick"}
            try:
                results.append(row | in_fresh_process(measure, job))
            except SetupError as error:
                if not results:
                    raise
                results.append(row | {"error": str(error)})  # The sizes that did fit are still of use.
            # After each, so that a sweep that is cut short loses nothing.
            if json_file:
                json_file.write_text(json.dumps({"model": subject, "n_q": n_q, "results": results}, indent=1))
            if markdown:
                markdown.write_text(step_report.markdown(subject, results))

    headings = ["Slots", "Engine", *step_report.COLUMNS.values()]
    _print_table(step_report.title(subject, results), headings, map(step_report.cells, results))
    typer.echo("\n".join(step_report.notes(results)))
    if plot:
        step_report.draw(plot, subject, results)


@app.command()
def accuracy(
    model: Model = None,
    size: Size = "full",
    frames: Annotated[int, typer.Option(min=1, help="To generate in each of three streams.")] = 25,
    device: Device = None,
) -> None:
    """Measure how far the cheaper types are from float32, when forced along its tokens."""
    from ..bench.accuracy import divergence

    device = device or default_device()
    with _subject(model, size, device) as (subject, config):
        _refuse_codec(config)
        results = divergence(config, ["bfloat16", "int8" if device == "cpu" else "float16"], frames)
    rows = [
        [each.dtype, f"{each.logit_error:.2%}", f"{each.kl_divergence:.1e}", f"{each.same_best:.1%}"]
        for each in results
    ]
    _print_table(f"{subject}, {device}", ["Type", "Logit error", "KL, nats", "Same best token"], rows)


@app.command()
def operations(model: Model = None, size: Size = "small") -> None:
    """Count the tensor operations in a tick of the GPU's path. It needs no GPU."""
    with _subject(model, size, "cpu", eager=True) as (subject, config):
        _refuse_codec(config)
        try:
            from ..bench.operations import count_operations
        except ImportError as error:
            raise SetupError(f"this needs Triton, and cannot import {error.name}") from None
        from ..engine.dsm.model import DsmModel

        counts = count_operations(DsmModel(1, config))
    typer.echo(
        f"{subject}: {counts.operations:,} operations, {counts.launches:,} without views and allocations"
    )


@contextmanager
def _subject(
    model: str | None, size: str, device: str, codec: str | None = None, **settings: Any
) -> Iterator[tuple[str, Config]]:
    """What to call the model under test, and its config."""
    if model in BUILT_IN_MODELS:
        raise VoxtickError(f"this measures Kyutai's model: for {model}, use voxtick bench load")
    if model and codec:
        raise VoxtickError("give --model or --codec, not both")
    with tempfile.TemporaryDirectory(prefix="voxtick-") as scratch:
        config = parse_config({"hf_repo": model or scratch, "device": device, **settings})
        if model is None:
            checkpoint(Path(scratch), size, codec)
        yield model or f"synthetic {size} {codec or 'checkpoint'} (random weights)", config


@app.command()
def checkpoint(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    size: Size = "full",
    codec: Codec = None,
) -> None:
    """Write a checkpoint with random weights. It makes noise, not speech."""
    if size not in SHAPES:
        raise VoxtickError(f"--size is one of {', '.join(SHAPES)}")
    if codec not in (None, *CODECS):
        raise VoxtickError(f"--codec is one of {', '.join(CODECS)}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise VoxtickError(f"{folder} is not an empty folder, and its files could be overwritten")
    typer.echo(f"Writing a {size} {codec or 'checkpoint'} with random weights", err=True)
    in_fresh_process(make_checkpoint, folder, size, codec)


def _refuse_codec(config: Config) -> None:
    if is_codec(config):
        raise VoxtickError("this measures Kyutai's model: for a codec, use voxtick bench step")


def _parse_sizes(text: str) -> list[int]:
    sizes = text.replace(",", " ").split()
    if not sizes or not all(size.isdecimal() and int(size) for size in sizes):
        raise VoxtickError(f"--batch-sizes takes positive numbers such as 1,8,64, not {text!r}")
    return [int(size) for size in sizes]


def _print_table(title: str, headings: list[str], rows: Iterable[list[str]]) -> None:
    table = Table(
        *(Column(heading, justify="right") for heading in headings),
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
    )
    for row in rows:
        table.add_row(*row)
    for column in table.columns:  # Headings may wrap, and figures may not be cut.
        column.min_width = max(len(str(cell)) for cell in column.cells)
    Console(markup=False, highlight=False).print(title, table)
