"""The voices of a folder or a Hub snapshot, by name."""

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from .errors import SetupError
from .hub import download_folder

SNAPSHOT_SCHEME = "hf-snapshot://"


def canonical_name(name: str) -> str:
    """macOS stores accents decomposed, and clients type them composed."""
    return unicodedata.normalize("NFC", name)


def list_voices(source: str, suffix: str) -> dict[str, Path]:
    """Map each name, which is the path below the folder without `suffix`, to its file."""
    folder = _local_folder(source, suffix)
    files = {
        canonical_name(file.relative_to(folder).as_posix().removesuffix(suffix)): file
        for file in folder.rglob(f"*{suffix}")
        if not file.name.startswith(".")  # macOS leaves a `._NAME` beside each file that it copies.
    }
    if not files:
        raise SetupError(f"no voices in {source}: expected files named NAME{suffix}")
    return dict(sorted(files.items()))


def choose_default(names: Iterable[str], wanted: str | None, usual: Iterable[str] = ()) -> str:
    """`wanted` if given, else the first of `usual` that exists, else the first name."""
    names = list(names)
    if wanted is None:
        return next((name for name in usual if name in names), names[0])
    if canonical_name(wanted) not in names:
        raise SetupError(f"the default voice {wanted!r} is not among the voices, such as {names[0]!r}")
    return canonical_name(wanted)


def _local_folder(source: str, suffix: str) -> Path:
    if source.startswith(SNAPSHOT_SCHEME):
        parts = source.removeprefix(SNAPSHOT_SCHEME).split("/", 2)
        return download_folder("/".join(parts[:2]), "".join(parts[2:]) or f"*{suffix}")
    folder = Path(os.path.expandvars(source)).expanduser()
    if not folder.is_dir():
        raise SetupError(f"the voice folder {folder} does not exist")
    return folder
