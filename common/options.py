"""Marks a setting as an option of the command line, with no need to import the command line."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    """Goes in a field's `Annotated`. The field gives the option its name, variable, type and default."""

    help: str
    aliases: tuple[str, ...] = ()
    min: float | None = None
    max: float | None = None
    metavar: str | None = None
