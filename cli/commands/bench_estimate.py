"""`voxtick bench estimate` and `voxtick bench operations`, which trace the GPU's path without a GPU."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...bench.estimate.cards import CARDS
from ...common.errors import SetupError, VoxtickError
from ...engine.interface.config import Config
from ..files.output import check_writable
from ..options.shared import CodebooksOption, MimiDtypeOption
from .bench_subject import MeasuredModelOption, SizeOption, refuse_codec, subject_of
from .tables import print_table

if TYPE_CHECKING:
    from ...engine.models.kyutai.device.network import KyutaiNetwork

GPU_WIDTHS, CPU_WIDTHS = [1, 64, 256, 512, 1000], [1, 4, 16]
WIDE_ROWS = 512


def estimate(
    gpu: Annotated[
        str,
        typer.Option(help=f"{', '.join(CARDS)}, or cpu to check the estimate against this machine's tick."),
    ] = "h100",
    words: Annotated[int, typer.Option(min=1, max=10_000, help="In a turn.")] = 25,
    model: MeasuredModelOption = None,
    size: SizeOption = "full",
    n_q: CodebooksOption = None,
    codec_dtype: MimiDtypeOption = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write the results here too.")] = None,
) -> None:
    """Estimate ticks and streams for a card, from the launches, bytes and products of the GPU's path."""
    name = gpu.lower().replace(" ", "").replace("-", "").removeprefix("nvidia").removeprefix("rtx")
    if name not in (*CARDS, "cpu"):
        raise VoxtickError(f"--gpu is one of {', '.join(CARDS)} or cpu, not {gpu!r}")
    check_writable(json_file)
    on_cpu = name == "cpu"
    settings = {"n_q": n_q, "codec_dtype": codec_dtype or ("float32" if on_cpu else None)}
    with subject_of(model, size, "cpu", weights=on_cpu, **settings) as (subject, config):
        network = _traceable(config, None if model else size)
        from ...bench.estimate.sizing import Sizing
        from ...bench.estimate.this_cpu import measure_cpu

        card, measured = measure_cpu(config, CPU_WIDTHS) if on_cpu else (CARDS[name], {})
    sizing = Sizing(network, config, words)
    contexts = [0] if on_cpu else [sizing.mean_context, sizing.longest_context]
    ticks = sizing.ticks(card, CPU_WIDTHS if on_cpu else GPU_WIDTHS, contexts)
    if measured:
        ticks = [tick | {"measured_ms": round(measured[tick["rows"]], 2)} for tick in ticks]
    streams = {
        "compute": sizing.streams_by_compute(card, sizing.mean_context),
        "memory": sizing.streams_by_memory(card),
    }
    result = {"gpu": name, "assumptions": sizing.assumptions(card), "ticks": ticks, "streams": streams}
    if json_file:
        json_file.write_text(json.dumps(result, indent=1))
    _show(subject, result)


def operations(model: MeasuredModelOption = None, size: SizeOption = "small") -> None:
    """Count the tensor operations in a tick of the GPU's path. It needs no GPU."""
    with subject_of(model, size, "cpu", weights=False) as (subject, config):
        network = _traceable(config, None if model else size)
    from ...bench.operations import trace_tick

    narrow, wide = trace_tick(network, 1), trace_tick(network, WIDE_ROWS)
    typer.echo(
        f"{subject}: {narrow.operations:,} operations, {len(narrow.launches):,} without views and allocations"
    )
    typer.echo(
        f"At {WIDE_ROWS} rows, where cuBLAS takes the products unfused: {len(wide.launches):,} launches"
    )


def _traceable(config: Config, size: str | None) -> "KyutaiNetwork":
    if size is None:
        refuse_codec(config)
    if not find_spec("triton"):
        raise SetupError("this needs Triton, and cannot import triton")
    from ...bench.operations import weightless_network

    return weightless_network(config, size)


def _show(subject: str, result: dict[str, Any]) -> None:
    assumed, streams = result["assumptions"], result["streams"]
    headings = ["Rows", "Context", "Launches", "Estimated ms", "Measured ms"][: len(result["ticks"][0])]
    rows = [
        [f"{value:,.1f}" if key.endswith("ms") else f"{value:,}" for key, value in tick.items()]
        for tick in result["ticks"]
    ]
    print_table(f"An estimate for {subject} on {assumed['card']}", headings, rows)
    typer.echo(
        "Streams: {compute:,} by compute, {memory:,} by memory, leaving out the gateway.".format(**streams)
    )
    typer.echo("It assumes:")
    for key, value in assumed.items():
        typer.echo(f"  {key}: {value}")
