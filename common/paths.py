"""Paths as users write them in options and config files."""

import os
from pathlib import Path


def expand(path: str | Path) -> Path:
    """Replaces `$VARIABLE` and `~`, as a shell would have done."""
    return Path(os.path.expanduser(os.path.expandvars(path)))  # noqa: PTH111  # It keeps an unknown ~user.
