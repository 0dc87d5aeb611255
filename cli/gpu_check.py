"""The options of `make gpu-check`. It needs the checkout's tests, so it is no command of `voxtick`."""

import math
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from ..bench.gpu_check.plan import MINUTES, SPARE_SECONDS, CheckPlan
from ..bench.gpu_check.processes import Runner
from ..bench.gpu_check.report import CheckReport
from ..bench.gpu_check.run import PARTS, child_environment, run
from ..bench.plots import check_plot_file
from ..bench.shapes import SHAPES
from ..common.errors import VoxtickError
from .commands import bench
from .commands.bench_load import parse_counts
from .files.output import check_writable
from .options.shared import has_gpu, voice_folders

STEP_DEFAULTS = ["--device", "cuda", "--batch-sizes", "1,64,256,1000", "--frames", "60"]
STEP_DEFAULTS += ["--words", "25", "--baseline-up-to", "64"]
FULL_CHECKPOINT_BYTES = 4.2e9

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def gpu_check(
    context: typer.Context,
    parts: Annotated[str, typer.Option(help="Those to run.")] = ",".join(PARTS),
    minutes: Annotated[float, typer.Option(min=1, max=1440, help="The most for the whole run.")] = MINUTES,
    streams: Annotated[str | None, typer.Option(help="Levels of load on short turns: 100,800.")] = None,
    long_streams: Annotated[str | None, typer.Option(help="And on turns that fill the ring.")] = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, help="To measure at each level.")] = 8,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path(),
) -> None:
    """Test and measure a GPU. Every other option is one of `voxtick bench step`."""
    chosen = [part for part in PARTS if part in parts.split(",")]
    if set(chosen) != set(parts.split(",")):
        raise VoxtickError(f"--parts takes some of {','.join(PARTS)}")
    if math.isnan(minutes + seconds):
        raise VoxtickError("--minutes and --seconds must be numbers")
    arguments = [*STEP_DEFAULTS, *context.args]
    step = _parse_step(arguments)
    with tempfile.TemporaryDirectory(prefix="voxtick-") as scratch:
        plan = CheckPlan(
            model=step["model"] or f"{scratch}/synthetic",
            device=step["device"],
            step=step,
            step_arguments=arguments,
            batch_sizes=parse_counts(step["batch_sizes"], "--batch-sizes"),
            streams=sorted(parse_counts(streams, "--streams")) if streams else [],
            long_streams=parse_counts(long_streams, "--long-streams") if long_streams else [],
            seconds=seconds,
            minutes=minutes,
        )
        if plan.on_gpu and not has_gpu():
            raise VoxtickError("it needs a CUDA GPU. To rehearse, see docs/benchmarks/gpu-check.md")
        writes_full = not step["model"] and step["size"] == "full" and chosen != ["tests"]
        if writes_full and shutil.disk_usage(scratch).free < FULL_CHECKPOINT_BYTES:
            raise VoxtickError(f"{tempfile.gettempdir()} has no room for a checkpoint of 4 GB: set TMPDIR")
        if "sweep" in chosen and not step["baseline"]:
            typer.echo("No baseline: add BASELINE=moshi/rust/moshi-server/tts.py to compare with it")
        logs, report = _clear_results(out), CheckReport(out / "gpu-check.md")
        runner = Runner(logs, 60 * minutes - SPARE_SECONDS, child_environment(plan, Path(scratch)))
        run(plan, chosen, runner, report)
    typer.echo(f"\n{report.file.read_text('utf-8')}\nThis is in {report.file}, and the logs are in {logs}")
    if failed := [part.name for part in report.parts if not part.passed]:
        raise VoxtickError(f"failed: {'; '.join(failed)}")


def _parse_step(arguments: list[str]) -> dict[str, Any]:
    """With that command's own parser, so that a typo is found before anything has started."""
    group: Any = typer.main.get_command(bench.app)
    step: dict[str, Any] = group.commands["step"].make_context("voxtick bench step", [*arguments]).params
    if step["size"] not in SHAPES:
        raise VoxtickError(f"--size is one of {', '.join(SHAPES)}")
    check_writable(*(Path(step[name]) for name in ("profile", "json_file", "markdown", "plot") if step[name]))
    if step["plot"]:
        check_plot_file(Path(step["plot"]))
    return step | {"voices": voice_folders(step["voices"])}


def _clear_results(folder: Path) -> Path:
    """So that nothing of an earlier run passes for this one's. Returns the folder for the logs."""
    logs = folder.absolute() / "gpu-check.logs"
    try:
        shutil.rmtree(logs, ignore_errors=True)
        logs.mkdir(parents=True)
        (folder / "gpu-check.png").unlink(missing_ok=True)
    except OSError as error:
        raise VoxtickError(f"cannot write in {folder}: {error.strerror}") from None
    return logs


def main() -> None:
    # The parts have sessions of their own, so only this process can end them.
    for each in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.default_int_handler)
    try:
        app(prog_name="gpu-check")
    except VoxtickError as error:
        sys.exit(f"gpu-check: {error}")
