"""For `make serve`: takes the arguments of `voxtick serve`, and prints `yes` if it may need torch."""

import logging
from typing import Any

import typer

from ..common.errors import VoxtickError
from .commands.serve import given_options, takes_serve_options
from .options.setup import Setup

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
@takes_serve_options
def needs_torch(context: typer.Context, **values: Any) -> None:
    try:
        models, settings = Setup(given_options(context, values)).resolve()
    except VoxtickError:
        return  # The server will say what is wrong, and there is no need to wait for a download first.
    may_load_others = settings.model_roots or settings.hub_owners
    if may_load_others or not all(load.family.is_built_in for loads in models.values() for load in loads):
        typer.echo("yes")


if __name__ == "__main__":
    logging.disable()  # The server logs the same.
    app(prog_name="voxtick serve")
