"""Opens a websocket to the server, trying again while it is away or full, and notices its silence."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

from websockets import InvalidStatus, InvalidURI, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from .types import VoxtickError

ROUTE = "/v1/stream"
FIRST_DELAY_SECONDS, LONGEST_DELAY_SECONDS = 0.05, 1.0
QUIET_SECONDS = 2.0  # without a message, before a ping
PONG_WAITS = 2  # of the same length


class NoAnswer(VoxtickError):
    """The caller's patience ran out without so much as a refusal."""


def socket_url(url: str) -> str:
    """Takes the server's address with or without a scheme and the route."""
    parts = urlsplit(url if "://" in url else f"ws://{url}")
    path = parts.path.rstrip("/").removesuffix(ROUTE) + ROUTE
    return parts._replace(scheme=parts.scheme.replace("http", "ws"), path=path).geturl()


async def keep_trying(
    attempt: Callable[[], Awaitable[None]], url: str, patience: float, should_retry: Callable[[], bool]
) -> None:
    failure: VoxtickError = NoAnswer(
        f"{_place(url)} did not answer within {patience:g} s", "connection_failed"
    )
    delay = FIRST_DELAY_SECONDS
    with suppress(TimeoutError):
        async with asyncio.timeout(patience):
            while True:
                try:
                    return await attempt()
                except (OSError, WebSocketException) as error:
                    failure = _explain(error, _place(url))
                if not (failure.retryable and should_retry()):
                    break
                await asyncio.sleep(delay * random.uniform(0.5, 1))
                delay = min(2 * delay, LONGEST_DELAY_SECONDS)
    raise failure


async def dial(url: str, api_key: str | None) -> ClientConnection:
    """One attempt, with no time limit of its own."""
    headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    # A pong can wait behind unread audio, so only `receive` pings.
    return await connect(
        url,
        additional_headers=headers,
        compression=None,
        open_timeout=None,
        ping_interval=None,
        close_timeout=1,
    )


async def receive(socket: ClientConnection) -> bytes:
    """Cuts a connection that answers no ping. A frozen server's kernel would keep it open for ever."""
    pong: asyncio.Future[float] | None = None
    silences = 0
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(QUIET_SECONDS):
                if silences == 1:  # Sending can block too.
                    pong = asyncio.ensure_future(await socket.ping())
                return await socket.recv(decode=False)
        if pong and pong.done():
            pong, silences = None, 0
        silences += 1
        if silences > PONG_WAITS:
            socket.transport.abort()


def _place(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]  # The rest may hold a key.


def _explain(error: Exception, place: str) -> VoxtickError:
    if isinstance(error, InvalidURI):
        return VoxtickError(f"the server's address is not valid: {error.msg}", "bad_request")
    if not isinstance(error, InvalidStatus):
        return VoxtickError(f"cannot connect to {place}: {error}", "connection_failed")
    status = error.response.status_code
    if status == 401:
        return VoxtickError(f"{place} refused the API key", "unauthorized")
    if status == 503:
        return VoxtickError(f"{place} is full, or still starting", "overloaded")
    code = "connection_failed" if status >= 500 else "bad_request"
    return VoxtickError(f"{place} answered HTTP {status}: is that a voxtick server?", code)
