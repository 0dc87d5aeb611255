"""`voxtick bench isolation`"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ...common.errors import VoxtickError
from ..files.output import check_writable
from .tables import print_table

MOST_EXTRA_GAP_MS, MOST_GROWTH_MB = 100, 100


def isolation(
    only: Annotated[str | None, typer.Option(help="The inputs to send, with commas. Default: all.")] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write the results here.")] = None,
) -> None:
    """Send harmful input to servers of its own, and measure what another caller feels of it."""
    from ...bench.isolation.abuses import ABUSES
    from ...bench.isolation.run import measure

    if sys.platform != "linux":
        raise VoxtickError("this needs Linux, which can cap a server's memory and tell its peak")
    names = [name.strip() for name in only.split(",")] if only else list(ABUSES)
    if unknown := set(names) - set(ABUSES):
        raise VoxtickError(f"no input is called {min(unknown)!r}: choose from {', '.join(ABUSES)}")
    if json_file:
        check_writable(json_file)
    results = []
    for name in names:
        results.append(result := measure(name))
        typer.echo(f"{name}: {result.answer}", err=True)
        for error in result.errors:
            typer.echo(f"  The other caller got: {error}", err=True)
    rows = (
        [each.name, *(f"{figure:.0f}" for figure in (each.usual_gap_ms, each.gap_ms, each.growth_mb))]
        for each in results
    )
    headings = ["input", "usual gap, ms", "gap, ms", "growth, MB"]
    print_table("Another caller's longest wait, and the gateway's peak memory", headings, rows)
    if json_file:
        json_file.write_text(json.dumps([asdict(each) for each in results], indent=2))
    harmful = [
        each.name
        for each in results
        if each.errors
        or each.gap_ms - each.usual_gap_ms >= MOST_EXTRA_GAP_MS
        or each.growth_mb >= MOST_GROWTH_MB
    ]
    if harmful:
        raise VoxtickError(f"these did harm: {', '.join(harmful)}")
