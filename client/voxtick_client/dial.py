"""Opens a websocket to the server, trying again while it is away or full."""

import asyncio
import random
import socket
import sys
from urllib.parse import urlsplit

from websockets import InvalidStatus, InvalidURI, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from .types import VoxtickError

ROUTE = "/v1/stream"
FIRST_DELAY_SECONDS, LONGEST_DELAY_SECONDS = 0.05, 1.0
PING_SECONDS, DEAD_AFTER_SECONDS = 5, 10


def socket_url(url: str) -> str:
    """Takes the server's address with or without a scheme and the route."""
    parts = urlsplit(url if "://" in url else f"ws://{url}")
    path = parts.path.rstrip("/").removesuffix(ROUTE) + ROUTE
    return parts._replace(scheme=parts.scheme.replace("http", "ws"), path=path).geturl()


async def dial(url: str, api_key: str | None, patience: float) -> ClientConnection:
    place = urlsplit(url).netloc.rpartition("@")[2]  # The rest may hold a key.
    failure = VoxtickError(f"{place} did not answer within {patience:g} s", "connection_failed")
    delay = FIRST_DELAY_SECONDS
    try:
        async with asyncio.timeout(patience):
            while True:
                try:
                    return await _connect(url, api_key)
                except (OSError, WebSocketException) as error:
                    failure = _explain(error, place)
                if not failure.retryable:
                    break
                await asyncio.sleep(delay * random.uniform(0.5, 1))
                delay = min(2 * delay, LONGEST_DELAY_SECONDS)
    except TimeoutError:
        pass
    raise failure


async def _connect(url: str, api_key: str | None) -> ClientConnection:
    headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    # A pong can wait behind unread audio, so it is the kernel that notices when pings go unacknowledged.
    connection = await connect(
        url,
        additional_headers=headers,
        compression=None,
        ping_interval=PING_SECONDS,
        ping_timeout=None,
        close_timeout=1,
    )
    if sys.platform == "linux":
        raw = connection.transport.get_extra_info("socket")
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * DEAD_AFTER_SECONDS)
    return connection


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
