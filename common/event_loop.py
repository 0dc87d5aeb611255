"""What a process with thousands of sockets needs."""

import resource
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import uvloop

Result = TypeVar("Result")


def run(main: Coroutine[Any, Any, Result]) -> Result:
    return uvloop.run(main)


def raise_file_limit() -> None:
    with suppress(ValueError, OSError):  # The usual soft limit is 1,024 files.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
