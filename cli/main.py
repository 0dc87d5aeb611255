"""The `voxtick` command."""

import logging
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from ..common.errors import VoxtickError
from ..engine.runtime.installed import NO_TORCH
from .commands import bench, codec, say, serve, voices

app = typer.Typer(
    help="Streams speech to many live voice agents from one GPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They would print local variables, such as keys.
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"voxtick {version('voxtick')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command()(serve.serve)
app.command("worker", help="As `serve --config`, but it listens as moshi-server does.")(serve.serve)
app.command()(say.say)
app.add_typer(voices.app, name="voices")
app.add_typer(codec.app, name="codec")
app.add_typer(bench.app, name="bench")


def main() -> None:
    logging.basicConfig(format="%(message)s")
    try:
        app(prog_name="voxtick")
    except VoxtickError as error:
        logging.getLogger(__name__).critical("voxtick: %s", error)
        sys.exit(1)
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "moshi"):
            raise
        sys.exit(f"voxtick: {NO_TORCH}")
