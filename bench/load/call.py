"""One stream, on a socket of its own: it sends its script on time, and notes when audio arrives."""

import asyncio
import math
import ssl
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from time import monotonic

from websockets import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from ...voices.errors import first_line
from .dialects import Failed, Refused, Target
from .player import Player
from .script import CONNECT_SECONDS, Script

MAX_MESSAGE_BYTES = 2**24


@dataclass(slots=True)
class Outcome:
    """Times are on the machine's monotonic clock, which all processes share."""

    arrival: float  # as planned, so that a late start or a slow handshake counts as latency
    words_known: list[float]  # from the first text
    player: Player
    connected_at: float | None = None
    finished_at: float = math.inf  # when the server had no more to do for it
    interrupted: bool = False  # while the server was still at work
    refused: bool = False
    failure: str | None = None

    @property
    def text_at(self) -> float:
        return self.arrival + CONNECT_SECONDS

    @property
    def first_audio(self) -> float | None:
        heard_at = self.player.first_audio_at
        return None if heard_at is None else heard_at - self.text_at


class Call:
    def __init__(self, target: Target, script: Script, arrival: float, buffer: float) -> None:
        self.outcome = Outcome(arrival, script.words_known(), Player(buffer))
        self.settled = asyncio.Event()  # The outcome is final, though the socket may still be open.
        self._target, self._script = target, script
        self._dialect = target.dialect()
        self._barge_in_at = math.inf
        self._last_audio_at = self.outcome.text_at

    async def run(self) -> None:
        socket = None
        try:
            try:
                socket = await self._connect()
                await self._converse(socket)
            except (Failed, OSError, WebSocketException) as error:
                self.outcome.refused, self.outcome.failure = isinstance(error, Refused), first_line(error)
                return
            finally:
                self.outcome.finished_at = monotonic()
                self.settled.set()
            # A caller's socket stays open while it listens, unless the server closes it.
            await asyncio.sleep(self.outcome.player.ends_at - monotonic())
        finally:
            if socket:
                await socket.close()

    async def _connect(self) -> ClientConnection:
        url, headers = self._dialect.address()
        try:
            socket = await connect(
                url,
                additional_headers=headers,
                ssl=_tls() if url.startswith("wss:") else None,
                proxy=None,
                compression=None,
                open_timeout=self._target.timeout,
                ping_interval=None,
                close_timeout=1,
                max_size=MAX_MESSAGE_BYTES,
                max_queue=None,  # Messages are taken as they come, and after a barge-in the socket closes.
            )
        except InvalidStatus as error:
            status = error.response.status_code
            raise (Refused if status in (429, 503) else Failed)(f"HTTP {status}") from None
        self.outcome.connected_at = monotonic()
        return socket

    async def _converse(self, socket: ClientConnection) -> None:
        player, writing = self.outcome.player, asyncio.create_task(self._write(socket))
        try:
            await self._listen(socket)
        finally:
            writing.cancel()
        if player.first_audio_at is None:
            raise Failed("the stream ended with no audio")
        self.outcome.interrupted = not self._dialect.done
        player.stop(self._barge_in_at, expecting_more=self.outcome.interrupted)
        if self.outcome.interrupted and (cancel := self._dialect.cancel(max(0, player.played))):
            await socket.send(cancel)
        elif self.outcome.interrupted:
            await socket.close()

    async def _write(self, socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):  # The listening side finds out why.
            for frame in self._dialect.opening():
                await socket.send(frame)
            for due, delta in self._script.deltas:
                if frames := self._dialect.text(delta):
                    await sleep_until(self.outcome.text_at + due)
                for frame in frames:
                    await socket.send(frame)
            await sleep_until(self.outcome.text_at + self._script.deltas[-1][0])
            for frame in self._dialect.end():
                await socket.send(frame)

    async def _listen(self, socket: ClientConnection) -> None:
        """Until the stream is done or the caller barges in. A timer for each message would cost too much."""
        while not self._dialect.done and (now := monotonic()) < self._barge_in_at:
            if now > (give_up_at := self._last_audio_at + self._target.timeout):
                raise Failed(f"no audio for {self._target.timeout:g} s")
            try:
                async with asyncio.timeout(min(give_up_at, self._barge_in_at) - now):
                    await self._read(socket)
            except TimeoutError:
                pass
            except ConnectionClosed as error:
                self._dialect.closed(*((error.rcvd.code, error.rcvd.reason) if error.rcvd else (None, "")))

    async def _read(self, socket: ClientConnection) -> None:
        """Returns early once the time of a barge-in is known."""
        dialect, player, barge_in = self._dialect, self.outcome.player, self._script.barge_in
        while not dialect.done:
            frame = await socket.recv(decode=False)
            try:
                seconds = dialect.read(frame)
            except (ValueError, KeyError, TypeError) as error:
                raise Failed(f"cannot read a message ({first_line(error)})") from None
            if seconds:
                self._last_audio_at = monotonic()
                player.feed(self._last_audio_at, seconds)
                if barge_in is not None and self._barge_in_at == math.inf:
                    self._barge_in_at = player.starts_at + barge_in
                    return


async def sleep_until(time: float) -> None:
    while (wait := time - monotonic()) > 0:
        await asyncio.sleep(max(wait, 0.001))  # uvloop rounds to milliseconds, and may wake early.


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates for each connection would hold up the event loop."""
    return ssl.create_default_context()
