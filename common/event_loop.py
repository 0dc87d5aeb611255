"""The event loop of a process with thousands of sockets, and tasks that run together on it."""

import asyncio
import resource
from collections.abc import Coroutine, Iterable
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


async def until_first(*work: Coroutine[Any, Any, object]) -> None:
    """Run all until one returns or raises, then cancel the others."""
    if errors := await _first_error(work):
        # If this frame still referred to the error, that cycle would keep the whole connection in memory.
        raise errors.pop()


async def _first_error(work: Iterable[Coroutine[Any, Any, object]]) -> list[BaseException]:
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return [error for error in map(asyncio.Task.exception, done) if error][:1]
