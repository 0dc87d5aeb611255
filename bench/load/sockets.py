"""Opens websockets, and keeps those that can serve another turn."""

import asyncio
from contextlib import suppress
from typing import Self

# Its parser is compiled. With `websockets`, the generator would cost more than the server that it measures.
import aiohttp
from aiohttp import ClientWebSocketResponse

from ...common.errors import first_line
from .dialects import Failed, Refused

MAX_MESSAGE_BYTES = 2**24
CLOSE_SECONDS = 1
# Nothing answers pings on an idle socket, and a server or a proxy may drop it.
MAX_IDLE_SECONDS = 5


class Sockets:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None),
            cookie_jar=aiohttp.DummyCookieJar(),  # Callers are strangers to a load balancer.
        )
        self._idle: dict[ClientWebSocketResponse, asyncio.TimerHandle] = {}  # the oldest first
        self._closing: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for socket in list(self._idle):
            self._retire(socket)
        await asyncio.gather(*self._closing)
        await self._session.close()

    def keep(self, socket: ClientWebSocketResponse) -> None:
        self._idle[socket] = asyncio.get_running_loop().call_later(MAX_IDLE_SECONDS, self._retire, socket)

    def take_idle(self) -> ClientWebSocketResponse | None:
        if socket := next(iter(self._idle), None):
            self._idle.pop(socket).cancel()
        return socket

    def _retire(self, socket: ClientWebSocketResponse) -> None:
        self._idle.pop(socket).cancel()
        self._closing.add(task := asyncio.create_task(close(socket)))
        task.add_done_callback(self._closing.remove)

    async def connect(self, url: str, headers: dict[str, str]) -> ClientWebSocketResponse:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._session.ws_connect(url, headers=headers, max_msg_size=MAX_MESSAGE_BYTES)
        except TimeoutError:
            raise Failed(f"no connection in {self._timeout:g} s") from None
        except aiohttp.WSServerHandshakeError as error:
            raise (Refused if error.status in (429, 503) else Failed)(f"HTTP {error.status}") from None
        except aiohttp.ClientResponseError:  # Its own message has the URL, which may hold a key.
            raise Failed("the answer is not HTTP") from None
        except aiohttp.ClientConnectorError as error:
            raise Failed(first_line(error.os_error)) from None
        except ValueError:
            raise Failed("the URL or the key is malformed") from None


async def close(socket: ClientWebSocketResponse) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(CLOSE_SECONDS):
            await socket.close()
