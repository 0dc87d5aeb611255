"""One turn of speech: it sends its script on time, and notes when audio arrives."""

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

import aiohttp
from aiohttp import ClientWebSocketResponse, WSMsgType

from ...common.errors import first_line
from .dialects import Failed, Refused, Target
from .player import Player
from .script import CONNECT_SECONDS, Script
from .sockets import Sockets, close

NO_CLOSE_CODE = 1005


@dataclass(slots=True)
class Outcome:
    """Times are on the machine's monotonic clock, which all processes share."""

    arrival: float  # as planned, so that a late start or a slow handshake counts as latency
    words_known: list[float]  # from the first text
    player: Player
    connected_at: float | None = None  # if it needed a new socket
    finished_at: float = math.inf  # when the server had no more to do for it
    interrupted: bool = False  # while the server was still at work
    refused: bool = False
    failure: str | None = None
    opening: int = 0  # as in its script

    @property
    def text_at(self) -> float:
        return self.arrival + CONNECT_SECONDS

    @property
    def first_audio(self) -> float | None:
        heard_at = self.player.first_audio_at
        return None if heard_at is None else heard_at - self.text_at


class Call:
    def __init__(self, target: Target, script: Script, arrival: float, buffer: float) -> None:
        self.outcome = Outcome(arrival, script.words_known(), Player(buffer), opening=script.opening)
        self.settled = asyncio.Event()  # The outcome is final, though the socket may still be open.
        self._target, self._script = target, script
        self._dialect = target.dialect()
        self._barge_in_at = math.inf
        self._last_audio_at = self.outcome.text_at

    async def run(self, sockets: Sockets) -> None:
        socket, reusable = None, False
        try:
            try:
                if (socket := sockets.take_idle()) is None or not await self._converse_if_open(socket):
                    socket = await sockets.connect(*self._dialect.address())
                    self.outcome.connected_at = monotonic()
                    await self._converse(socket)
            except (Failed, OSError, aiohttp.ClientError) as error:
                self.outcome.refused, self.outcome.failure = isinstance(error, Refused), first_line(error)
                return
            finally:
                self.outcome.finished_at = monotonic()
                self.settled.set()
            if self._dialect.keeps_socket:
                # No other turn can have the socket while its caller is listening.
                await sleep_until(self.outcome.player.ends_at)
                reusable = await self._drain(socket)
        finally:
            if socket and reusable:
                sockets.keep(socket)
            elif socket:
                await close(socket)

    async def _drain(self, socket: ClientWebSocketResponse) -> bool:
        """Reads what crossed a barge-in on the wire. Returns whether the stream came to its end."""
        with suppress(TimeoutError, Failed):
            async with asyncio.timeout(self._target.timeout):
                while not self._dialect.done:
                    self._take(await socket.receive())
        return self._dialect.done

    async def _converse_if_open(self, socket: ClientWebSocketResponse) -> bool:
        """A server that is restarting closes idle sockets. A real client would then connect again."""
        try:
            await self._converse(socket)
        except Failed:
            if not socket.closed or self.outcome.player.first_audio_at is not None:
                raise
            self._dialect = self._target.dialect()
            return False
        return True

    async def _converse(self, socket: ClientWebSocketResponse) -> None:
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
            with suppress(ConnectionError):
                await socket.send_bytes(cancel)

    async def _write(self, socket: ClientWebSocketResponse) -> None:
        with suppress(ConnectionError):  # The listening side finds out why.
            for frame in self._dialect.opening():
                await socket.send_bytes(frame)
            for due, delta in self._script.deltas:
                if frames := self._dialect.text(delta):
                    await sleep_until(self.outcome.text_at + due)
                for frame in frames:
                    await socket.send_bytes(frame)
            await sleep_until(self.outcome.text_at + self._script.deltas[-1][0])
            for frame in self._dialect.end():
                await socket.send_bytes(frame)

    async def _listen(self, socket: ClientWebSocketResponse) -> None:
        """Until the stream is done or the caller barges in. A timer for each message would cost too much."""
        while not self._dialect.done and (now := monotonic()) < self._barge_in_at:
            if now > (give_up_at := self._last_audio_at + self._target.timeout):
                raise Failed(f"no audio for {self._target.timeout:g} s")
            with suppress(TimeoutError):
                async with asyncio.timeout(min(give_up_at, self._barge_in_at) - now):
                    await self._read(socket)

    async def _read(self, socket: ClientWebSocketResponse) -> None:
        """Returns early once the time of a barge-in is known."""
        dialect, player, barge_in = self._dialect, self.outcome.player, self._script.barge_in
        while not dialect.done:
            if seconds := self._take(await socket.receive()):
                self._last_audio_at = monotonic()
                player.feed(self._last_audio_at, seconds)
                if barge_in is not None and self._barge_in_at == math.inf:
                    self._barge_in_at = player.starts_at + barge_in
                    return

    def _take(self, message: aiohttp.WSMessage) -> float:
        """Returns its seconds of audio."""
        kind, data, reason = message
        if kind is WSMsgType.TEXT:
            raise Failed("a text frame came where a binary one was due")
        if kind is not WSMsgType.BINARY:
            self._dialect.closed((data or NO_CLOSE_CODE) if kind is WSMsgType.CLOSE else None, reason or "")
            return 0
        try:
            return self._dialect.read(data)
        except (ValueError, KeyError, TypeError) as error:
            raise Failed(f"cannot read a message ({first_line(error)})") from None


async def sleep_until(time: float) -> None:
    if (wait := time - monotonic()) > 0:
        await asyncio.sleep(wait)
