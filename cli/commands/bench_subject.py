"""The model that a benchmark of the engine measures: the user's, or a synthetic checkpoint."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from ...bench.shapes import CODECS, SHAPES
from ...bench.step import in_fresh_process, make_checkpoint
from ...common.errors import VoxtickError
from ...engine.interface.config import Config, parse_config
from ...engine.models.codec.family import CODEC
from ...engine.models.registry import FAMILIES

MeasuredModelOption = Annotated[
    str | None, typer.Option(help="A Hub id or a path. Default: a synthetic checkpoint.")
]
SizeOption = Annotated[str, typer.Option(help=f"Of the synthetic checkpoint: {', '.join(SHAPES)}.")]
SyntheticCodecOption = Annotated[
    str | None, typer.Option(help=f"A synthetic codec instead: {', '.join(CODECS)}.")
]


@contextmanager
def subject_of(
    model: str | None, size: str, device: str, codec: str | None = None, weights: bool = True, **settings: Any
) -> Iterator[tuple[str, Config]]:
    """What to call the model under test, and its config. Without `weights`, no checkpoint is written."""
    if model and FAMILIES.built_in(model):
        raise VoxtickError(f"this measures Kyutai's model: for {model}, use voxtick bench load")
    if model and codec:
        raise VoxtickError("give --model or --codec, not both")
    _check_size(size)
    with tempfile.TemporaryDirectory(prefix="voxtick-") as scratch:
        config = parse_config({"hf_repo": model or scratch, "device": device, **settings})
        if model is None and weights:
            checkpoint(Path(scratch), size, codec)
        yield model or f"synthetic {size} {codec or 'checkpoint'} (random weights)", config


def checkpoint(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    size: SizeOption = "full",
    codec: SyntheticCodecOption = None,
) -> None:
    """Write a checkpoint with random weights. It makes noise, not speech."""
    _check_size(size)
    if codec not in (None, *CODECS):
        raise VoxtickError(f"--codec is one of {', '.join(CODECS)}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise VoxtickError(f"{folder} is not an empty folder, and its files could be overwritten")
    typer.echo(f"Writing a {size} {codec or 'checkpoint'} with random weights", err=True)
    in_fresh_process(make_checkpoint, folder, size, codec)


def refuse_codec(config: Config) -> None:
    if FAMILIES.recognise(config) is CODEC:
        raise VoxtickError("this measures Kyutai's model: for a codec, use voxtick bench step")


def _check_size(size: str) -> None:
    if size not in SHAPES:
        raise VoxtickError(f"--size is one of {', '.join(SHAPES)}")
