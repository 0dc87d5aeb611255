"""Waits on the event loop for the voices that the library's threads prepare."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.pool import ThreadPool

from ..engine.slots import cast
from ..voices.errors import RequestError, first_line
from ..voices.formats import Prepared
from ..voices.library import Library
from .channel import Channel


async def in_daemon_thread(work: Callable[[], Library]) -> Library:
    """So that Ctrl-C does not wait for a download."""
    result = Future[Library]()
    result.set_running_or_notify_cancel()
    with ThreadPool(1) as pool:
        pool.apply_async(work, (), {}, result.set_result, result.set_exception)
        return await asyncio.wrap_future(result)


def cast_when_ready(channel: Channel, voices: list[Future[Prepared]]) -> asyncio.Task[None] | None:
    async def wait() -> None:
        try:
            # Shielded, because other streams may be waiting for the same voices.
            prepared = await asyncio.shield(asyncio.gather(*map(asyncio.wrap_future, voices)))
        except Exception as error:
            known = isinstance(error, RequestError)
            channel.fail(
                error
                if known
                else RequestError(f"cannot prepare the voice: {first_line(error)}", "engine_failed")
            )
        else:
            channel.offer_voices(cast(prepared))

    if all(voice.done() and not voice.exception() for voice in voices):
        channel.offer_voices(cast([voice.result() for voice in voices]))
        return None
    return asyncio.create_task(wait())
