"""`voxtick bench`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import track

from ...bench import step_report
from ...bench.plots import check_plot_file
from ...bench.step import Job, in_fresh_process, measure
from ...common.errors import SetupError, VoxtickError
from ...engine.models.codec.family import CODEC
from ...engine.models.registry import FAMILIES
from ..files.output import check_writable
from ..options.shared import (
    CodebooksOption,
    DeviceOption,
    DtypeOption,
    EagerOption,
    MimiDtypeOption,
    VoicesOption,
    default_device,
    voice_folders,
)
from .bench_estimate import estimate, operations
from .bench_isolation import isolation
from .bench_load import load
from .bench_quality import quality
from .bench_subject import MeasuredModelOption, SizeOption, SyntheticCodecOption, checkpoint, subject_of
from .tables import print_table

app = typer.Typer(help="Measure the engine.", no_args_is_help=True)
app.command()(load)
app.command()(isolation)
app.command()(quality)
app.command()(estimate)
app.command()(operations)
app.command()(checkpoint)


@app.command()
def step(
    model: MeasuredModelOption = None,
    size: SizeOption = "full",
    codec: SyntheticCodecOption = None,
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
    voices: VoicesOption = None,
    device: DeviceOption = None,
    dtype: DtypeOption = None,
    codec_dtype: MimiDtypeOption = None,
    n_q: CodebooksOption = None,
    eager: EagerOption = False,
) -> None:
    """Sweep batch sizes with every slot busy."""
    device = device or default_device()
    sizes = _parse_sizes(batch_sizes or ("1,16,64,256" if device.startswith("cuda") else "1,4"))
    check_writable(profile, json_file, markdown, plot)
    if plot:
        check_plot_file(plot)

    settings = {"voice_folder": voice_folders(voices), "dtype": dtype, "eager": eager, "n_q": n_q}
    with subject_of(model, size, device, codec, codec_dtype=codec_dtype, **settings) as (subject, config):
        codec_frames = frames_per_step if FAMILIES.recognise(config) is CODEC else None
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
    print_table(step_report.title(subject, results), headings, map(step_report.cells, results))
    typer.echo("\n".join(step_report.notes(results)))
    if plot:
        step_report.draw(plot, subject, results)


@app.command()
def accuracy(
    model: MeasuredModelOption = None,
    size: SizeOption = "full",
    frames: Annotated[int, typer.Option(min=1, help="To generate in each of three streams.")] = 25,
    device: DeviceOption = None,
    audio: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="For a codec: speech to encode and decode."),
    ] = None,
) -> None:
    """Measure how far the cheaper types are from float32, when forced along its tokens."""
    from ...bench.accuracy import CHEAPER_TYPES, divergence
    from ...bench.codec_accuracy import signal_to_noise

    device = device or default_device()
    if audio and not model:
        raise VoxtickError("--audio is for a codec: give one with --model, such as kyutai/mimi")
    with subject_of(model, size, device) as (subject, config):
        if (FAMILIES.recognise(config) is CODEC) != bool(audio):
            raise VoxtickError(
                "--audio is for a codec" if audio else "a codec needs speech to decode: add --audio FILE"
            )
        if audio:
            ratios = signal_to_noise(config.hf_repo, device, audio)
            rows = [[dtype, f"{ratio:.1f}"] for dtype, ratio in ratios.items()]
            print_table(f"{subject}, {device}", ["Type", "Signal to noise, dB"], rows)
            return
        results = divergence(config, CHEAPER_TYPES["cpu" if device == "cpu" else "cuda"], frames)
    rows = [
        [each.dtype, f"{each.logit_error:.2%}", f"{each.kl_divergence:.1e}", f"{each.same_best:.1%}"]
        for each in results
    ]
    print_table(f"{subject}, {device}", ["Type", "Logit error", "KL, nats", "Same best token"], rows)


def _parse_sizes(text: str) -> list[int]:
    sizes = text.replace(",", " ").split()
    if not sizes or not all(size.isdecimal() and int(size) for size in sizes):
        raise VoxtickError(f"--batch-sizes takes positive numbers such as 1,8,64, not {text!r}")
    return [int(size) for size in sizes]
