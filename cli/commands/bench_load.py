"""`voxtick bench load`"""

import math
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer
from rich.console import Console
from rich.progress import Progress

from ...bench.load.dialects import MOSHI_FORMATS, MOSHI_ROUTE, NATIVE_FORMATS, NATIVE_ROUTE, Target
from ...bench.load.script import OPENINGS, SPREAD, LoadPlan, Workload
from ...bench.load.search import search
from ...bench.plots import check_plot_file
from ...common import event_loop
from ...common.errors import VoxtickError
from ...engine.interface.slots import SAMPLE_RATE
from ..files.output import check_writable
from ..options.shared import option, server_url

MAX_STREAMS = 20_000


def load(
    context: typer.Context,
    url: Annotated[str, option("url", "A running server.")] = "ws://127.0.0.1:8080",
    api_key: Annotated[str | None, option("api-key", "The server's key.")] = None,
    format: Annotated[
        str | None,
        typer.Option(
            help=f"On {NATIVE_ROUTE}: {', '.join(NATIVE_FORMATS)}. "
            f"On {MOSHI_ROUTE}: {', '.join(MOSHI_FORMATS)}. "
            f"Default: pcm_s16le, or PcmMessagePack if the URL ends in {MOSHI_ROUTE}."
        ),
    ] = None,
    sample_rate: Annotated[int, typer.Option(min=8000, max=48_000, help=f"On {NATIVE_ROUTE}.")] = SAMPLE_RATE,
    voice: Annotated[str | None, option("voice", "The voice's name.")] = None,
    streams: Annotated[
        str, typer.Option(help="Streams playing at once, or several levels: 16,64,256.")
    ] = "16",
    find_most: Annotated[
        bool, typer.Option("--search", help="From --streams, look for the most that meet the target.")
    ] = False,
    max_streams: Annotated[int, typer.Option(min=1, max=MAX_STREAMS, help="Where a search stops.")] = 4096,
    target_ms: Annotated[
        float, typer.Option(min=0, help="First audio at p95, less the wait for text.")
    ] = 200,
    target_percent: Annotated[float, typer.Option(min=0, max=100, help="Streams with no underrun.")] = 99,
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, help="To measure at each level.")] = 30,
    words: Annotated[int, typer.Option(min=1, max=2000, help="The mean length of a turn.")] = 25,
    spread_percent: Annotated[
        float, typer.Option(min=0, max=100, help="How far a turn's length may be from the mean.")
    ] = 100 * SPREAD,
    tokens_per_second: Annotated[
        float, typer.Option(min=0, help="The text's pace. 0 sends it at once.")
    ] = 50,
    barge_in_percent: Annotated[float, typer.Option(min=0, max=100, help="Turns that are cut short.")] = 10,
    buffer_ms: Annotated[float, typer.Option(min=0, help="The player's jitter buffer.")] = 80,
    start_words: Annotated[
        int | None, typer.Option(min=1, help="Words that the model needs before it speaks. Default: probed.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds with no audio until a stream fails.")] = 30,
    seed: Annotated[int, typer.Option(help="Of the arrivals, texts and barge-ins.")] = 0,
    processes: Annotated[int, typer.Option(min=1, max=256, help="That share the generator's work.")] = 1,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write the results here too.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw them here: .png, .svg or .pdf.")] = None,
) -> None:
    """Drive a running server, or moshi-server, as live voice agents would."""
    # aiohttp would add a quarter of a second to the start of every command.
    from ...bench.load.generator import generate
    from ...bench.load.probe import probe
    from ...bench.load.report import conclusion, plot_levels, print_level, write_json
    from ...bench.load.summary import Goal, Level, summarize

    for name, value in context.params.items():
        if isinstance(value, float) and not math.isfinite(value):
            raise VoxtickError(f"--{name.replace('_', '-')} must be a finite number")
    counts = parse_counts(streams, "--streams")
    if find_most and (len(counts) > 1 or counts[0] > max_streams):
        raise VoxtickError("--search starts from one number of --streams, no higher than --max-streams")
    check_writable(json_file, plot)
    if plot:
        check_plot_file(plot)
    if api_key and not (api_key.isascii() and api_key.isprintable()):
        raise VoxtickError("--api-key must be printable ASCII")
    url, format = _route(url, format)
    if format in MOSHI_FORMATS and sample_rate != SAMPLE_RATE:
        raise VoxtickError(f"{format} is always at {SAMPLE_RATE} Hz: leave out --sample-rate")
    target = Target(url, format, timeout, sample_rate, voice, api_key)
    workload = Workload(words, tokens_per_second, barge_in_percent / 100, seed, spread_percent / 100)
    goal, buffer = Goal(target_ms, target_percent), buffer_ms / 1000

    console, errors = Console(markup=False, highlight=False, soft_wrap=True), Console(stderr=True)
    with errors.status("Probing the server"):
        probed = event_loop.run(probe(target, workload, start_words))
    subject = f"{target.shown}, {format}"
    needed = " to ".join(map(str, sorted({probed.start_words, max(probed.by_opening)})))
    console.print(f"{subject}: {probed.seconds_per_word:.2f} s a word, first audio from word {needed}")
    console.print(
        f"Target: {target_percent:g}% with no underrun behind a buffer of {buffer_ms:g} ms, "
        f"and the server's wait within {target_ms:g} ms at p95"
    )
    settings = {
        "version": version("voxtick"),
        "url": target.shown,
        "format": format,
        "sample_rate": sample_rate,
    }
    settings |= {"voice": voice, "seconds": seconds, "buffer_ms": buffer_ms, "processes": processes}
    settings |= {"workload": asdict(workload), "target": asdict(goal)}
    settings["probed"] = {"seconds_per_word": probed.seconds_per_word, "start_words": probed.start_words}
    settings["openings"] = [
        {"text": text, "start_words": count} for text, count in zip(OPENINGS, probed.by_opening, strict=True)
    ]
    levels: list[Level] = []

    def measure(count: int) -> bool:
        plan = LoadPlan(workload, count, seconds, probed.seconds_per_word)
        with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
            task = progress.add_task(f"{count} streams", total=plan.stop)

            def show(elapsed: float) -> None:
                phase = (
                    "building up"
                    if elapsed < plan.start
                    else "measuring"
                    if elapsed < plan.stop
                    else "ending"
                )
                progress.update(task, completed=elapsed, description=f"{count} streams, {phase}")

            records = generate(target, plan, buffer, processes, show)
        levels.append(summarize(plan, records, probed.by_opening, buffer, goal))
        print_level(console, levels[-1])
        if json_file:  # After each level, so that a search that is cut short leaves what it found.
            write_json(json_file, settings, levels)
        return levels[-1].meets_target

    if find_most:
        search(measure, counts[0], max_streams)
    else:
        for count in counts:
            measure(count)
    if find_most or len(levels) > 1:
        console.print(f"\n{conclusion(levels)}")
    if plot:
        plot_levels(plot, subject, levels, goal)


def parse_counts(text: str, flag: str) -> list[int]:
    counts = text.replace(",", " ").split()
    if not counts or not all(count.isdecimal() and 1 <= int(count) <= MAX_STREAMS for count in counts):
        raise VoxtickError(f"{flag} takes numbers from 1 to {MAX_STREAMS}, such as 16,64, not {text!r}")
    return [int(count) for count in counts]


def _route(url: str, format: str | None) -> tuple[str, str]:
    """Returns the URL with the route that has this format, and the format."""
    try:
        parts = urlsplit(url if "://" in url else f"ws://{url}")
        valid = parts.scheme in ("ws", "wss", "http", "https") and parts.hostname and parts.port != 0
        valid = valid and str(parts.hostname).encode("idna")
    except ValueError:
        parts = valid = None
    if not (parts and valid):
        raise VoxtickError("--url must be an address such as ws://127.0.0.1:8080")
    named = next(
        (route for route in (NATIVE_ROUTE, MOSHI_ROUTE) if parts.path.rstrip("/").endswith(route)), None
    )
    format = format or ("PcmMessagePack" if named == MOSHI_ROUTE else "pcm_s16le")
    if format not in NATIVE_FORMATS + MOSHI_FORMATS:
        raise VoxtickError(f"--format is one of {', '.join(NATIVE_FORMATS + MOSHI_FORMATS)}")
    route = NATIVE_ROUTE if format in NATIVE_FORMATS else MOSHI_ROUTE
    if named not in (None, route):
        raise VoxtickError(f"{format} is a format of {route}, not of {named}")
    return server_url(url, "ws", route), format
