"""Writes the files that commands make."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ...common.errors import VoxtickError
from ...gateway.audio.encoding import COMPRESSED, AudioWriter

AUDIO_FORMATS = {  # suffix -> container, codec
    ".wav": ("wav", "pcm_s16le"),
    ".ogg": COMPRESSED["opus"],
    **{f".{format}": parts for format, parts in COMPRESSED.items()},
}


def check_writable(*files: Path | None) -> None:
    """For before a long run."""
    for file in filter(None, files):
        if file.is_dir() or not file.parent.is_dir():
            raise VoxtickError(f"cannot write {file}: name a file in a folder that exists")


@contextmanager
def whole_file(output: Path) -> Iterator[BinaryIO]:
    """It appears only once it is whole, so a failure leaves an older one as it was."""
    partial = output.with_name(f".{output.name[:60]}.{os.getpid()}.part")
    try:
        with partial.open("wb") as target:
            yield target
        partial.replace(output)
    except OSError as error:
        raise VoxtickError(f"cannot write {output}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def audio_file(output: Path, rate: int, may_be_huge: bool = False) -> Iterator[AudioWriter]:
    """`may_be_huge` leaves room in a WAV file's header for a length of over 4 GB."""
    format = AUDIO_FORMATS[output.suffix.lower()]
    options = {"rf64": "auto"} if may_be_huge and format[0] == "wav" else None
    with whole_file(output) as target, closing(AudioWriter(target, *format, rate, options)) as writer:
        yield writer
