"""Prints a benchmark's results."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Column, Table


def print_table(title: str, headings: list[str], rows: Iterable[list[str]]) -> None:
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
