"""Shows the levels of a run, as text, as JSON and as a plot."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from ...common.errors import VoxtickError
from ..plots import Panel, plot
from .summary import Goal, Level

PERCENTILES = ("p50", "p95", "p99")
REASONS_SHOWN = 5


def best(levels: list[Level]) -> Level | None:
    """The highest level that met the target, with no miss below it."""
    missed = min((level.streams for level in levels if not level.meets_target), default=float("inf"))
    return max(
        (level for level in levels if level.streams < missed), key=lambda level: level.streams, default=None
    )


def print_level(console: Console, level: Level) -> None:
    console.print(
        f"\n{level.streams} streams: {'meets' if level.meets_target else 'misses'} the target", style="bold"
    )
    console.print(
        f"  Playing at once: {level.playing_mean:g} on average, {level.playing_peak} at most. "
        f"In progress at the server: {level.in_progress_mean:g}"
    )
    console.print(
        f"  No underrun: {level.clean} of {level.measured} ({int(10 * level.clean_percent) / 10:g}%). "
        f"{level.stuttered} stuttered, {level.refused} refused, {level.failed} failed"
    )
    for reason, count in list(level.reasons.items())[:REASONS_SHOWN]:
        console.print(f"    {count} × {reason!r}")
    headings = (Column(name, justify="right") for name in (*PERCENTILES, "max"))
    table = Table("Milliseconds", *headings, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 2))
    for name, figures in {
        "First audio": level.first_audio_ms,
        "  waiting for text": level.text_wait_ms,
        "  waiting for the server": level.server_ms,
        "Connecting": level.connect_ms,
        "The generator's own lag": level.generator_lag_ms,
    }.items():
        if figures:
            table.add_row(name, *(f"{value:.0f}" for value in figures.values()))
    console.print(table)
    for warning in level.warnings:
        console.print(f"  Warning: {warning}", style="yellow")


def conclusion(levels: list[Level]) -> str:
    misses = [level for level in levels if not level.meets_target]
    first_miss = min(misses, key=lambda level: level.streams, default=None)
    if found := best(levels):
        text = (
            f"Most streams that met the target: {found.streams} ({found.playing_mean:g} playing on average)."
        )
    else:
        text = "No level met the target."
    if first_miss is None:
        return f"{text} No level missed it, so the server may carry more."
    if first_miss.generator_behind:
        return f"{text} At {first_miss.streams} the generator fell behind, so the server may carry more."
    return text


def write_json(file: Path, settings: dict[str, object], levels: list[Level]) -> None:
    found = best(levels)
    results = settings | {"most_streams": found and found.streams, "levels": list(map(asdict, levels))}
    try:
        file.write_text(json.dumps(results, indent=1))
    except OSError as error:
        raise VoxtickError(f"cannot write {file}: {error.strerror}") from None


def plot_levels(file: Path, title: str, levels: list[Level], goal: Goal) -> None:
    x = "Streams asked for"
    latency = {
        f"server {name}": [(level.streams, level.server_ms[name]) for level in levels if level.server_ms]
        for name in PERCENTILES
    } | {"text p50": [(level.streams, level.text_wait_ms["p50"]) for level in levels if level.text_wait_ms]}
    shares = {
        "no underrun": [(level.streams, level.clean_percent) for level in levels],
        "refused or failed": [
            (level.streams, 100 * (level.refused + level.failed) / level.measured) for level in levels
        ],
    }
    concurrency = {
        "playing": [(level.streams, level.playing_mean) for level in levels],
        "in progress at the server": [(level.streams, level.in_progress_mean) for level in levels],
    }
    panels = [
        Panel(x, "Wait for first audio, ms", latency, {"target for server p95": goal.first_audio_ms}),
        Panel(x, "% of streams", shares, {"target": goal.clean_percent}),
        Panel(x, "Streams at once, on average", concurrency),
    ]
    found = best(levels)
    marks = {f"most that met the target: {found.streams}": found.streams} if found else {}
    title += "" if found else ". No level met the target."
    plot(file, title, [replace(panel, marks=marks) for panel in panels])
