"""Shows the results of `bench step`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..engine.interface.slots import FRAME_SECONDS
from .plots import Panel, plot

ResultRow = dict[str, Any]

COLUMNS = {
    "tick_p50_ms": "Tick p50 ms",
    "tick_p99_ms": "Tick p99 ms",
    "first_audio_ms": "First audio ms",
    "passes_per_start": "Passes per start",
    "audio_per_second": "Audio s per s",
    "peak_memory_mb": "Peak MB",
    "gb_per_second": "GB/s",
    "gflop_per_second": "GFLOP/s",
}
UNPLOTTED = ("tick_p99_ms", "passes_per_start")


def title(subject: str, results: list[ResultRow]) -> str:
    first = results[0]
    return f"{subject}, {first['dtype']}, {first['hardware']}, {first['path']}"


def cells(row: ResultRow) -> list[str]:
    figures = [row.get(key) for key in COLUMNS]
    shown = [
        "" if each is None else f"{each:,.{2 if each < 10 else 1 if each < 100 else 0}f}" for each in figures
    ]
    return [str(row["slots"]), row["engine"], *shown]


def notes(results: list[ResultRow]) -> list[str]:
    limits = ", ".join(f"{limit:,.0f} {COLUMNS[key]}" for key, limit in _limits(results).items())
    return [
        f"This machine's limits: {limits}.",
        *(
            f"At {row['slots']} slots, voxtick ran {row['path']}."
            for row in results
            if row.get("path") not in (None, results[0]["path"])
        ),
        *(f"{row['engine']} at {row['slots']} slots: {row['error']}" for row in results if "error" in row),
    ]


def markdown(subject: str, results: list[ResultRow]) -> str:
    def line(items: Iterable[str]) -> str:
        return f"| {' | '.join(items)} |"

    table = [line(["Slots", "Engine", *COLUMNS.values()]), "|---:|---|" + "---:|" * len(COLUMNS)]
    table += [line(cells(row)) for row in results]
    return "\n\n".join([f"{title(subject, results)}:", "\n".join(table), *notes(results)]) + "\n"


def draw(file: Path, subject: str, results: list[ResultRow]) -> None:
    levels = {key: {"machine's limit": limit} for key, limit in _limits(results).items()}
    levels["tick_p50_ms"] = {"real time": results[0].get("step_ms", 1000 * FRAME_SECONDS)}
    panels = []
    for key, heading in COLUMNS.items():
        series = {
            engine: [(row["slots"], row[key]) for row in results if row["engine"] == engine and key in row]
            for engine in dict.fromkeys(row["engine"] for row in results)
        }
        panels += [Panel("Slots", heading, series, levels.get(key, {}), log_x=True)] * (key not in UNPLOTTED)
    plot(file, title(subject, results), panels)


def _limits(results: list[ResultRow]) -> dict[str, float]:
    measured = [row["limits"] for row in results if "limits" in row]
    return {key: max(limits[key] for limits in measured) for key in measured[0]}
