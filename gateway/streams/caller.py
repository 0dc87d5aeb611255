"""One client's part of what all clients share: the gateway's memory, and its event loop's time."""

import math
from dataclasses import dataclass

from ...common.errors import RequestError
from ...common.turns import TimeShare, Turns
from ..settings import Settings

MB = 2**20
# Any client may hold this much, even if others have used up the server's budget. It is a few long replies.
ALLOWANCE_BYTES = 2**16
FILES_PER_SERVER = 8  # of the largest size
# What things count for against a budget. Each is near the most that they really take.
WAITING_CHARACTER_BYTES = 16  # of text that is waiting, with its words
AUDIO_BYTES_PER_SECOND = 96_000


@dataclass(slots=True)
class Pool:
    """The server's budget for one kind of memory."""

    limit: float
    used: int = 0


class Budget:
    """One client's bytes of one kind."""

    __slots__ = ("_limit", "_pool", "used")

    def __init__(self, pool: Pool, limit: float = math.inf) -> None:
        self.used = 0
        self._pool, self._limit = pool, limit

    @property
    def is_exceeded(self) -> bool:
        return self.used > ALLOWANCE_BYTES and (self.used > self._limit or self._pool.used > self._pool.limit)

    def add(self, size: int) -> None:
        """A negative size gives bytes back."""
        self.used += size
        self._pool.used += size

    def charge(self, size: int) -> None:
        """For input, which can be refused. If it raises, nothing has been added."""
        self.add(size)
        if not self.is_exceeded:
            return
        is_own_fault = self.used > self._limit
        self.add(-size)
        if is_own_fault:
            raise RequestError(
                f"this socket's waiting text and pronunciations take over {self._limit / MB:.3g} MB: "
                "let some of its contexts finish first",
                "limit",
            )
        raise RequestError("the server has no memory for more input now", "overloaded")

    def release(self) -> None:
        self.add(-self.used)


class Shared:
    """What the server has for all its callers."""

    def __init__(self, settings: Settings) -> None:
        self.turns = Turns()
        self.input, self.audio, self.transcripts = (Pool(settings.server_budget_mb * MB) for _ in range(3))
        self.files = Pool(FILES_PER_SERVER * settings.max_file_mb * MB)  # on the temporary disk
        own = settings.socket_budget_mb * MB
        # A socket always has room for one stream at that stream's own limits.
        self.socket_input = max(own, 2 * WAITING_CHARACTER_BYTES * settings.max_queued_text)
        self.socket_audio = max(own, AUDIO_BYTES_PER_SECOND * settings.max_buffered)


class Caller:
    """A websocket with all its streams, or one request."""

    def __init__(self, shared: Shared) -> None:
        self.time = TimeShare(shared.turns)
        self.input = Budget(shared.input, shared.socket_input)  # Past this, more is refused.
        self.messages = Budget(shared.input)  # that have been decoded, while they are worked through
        self.audio = Budget(shared.audio, shared.socket_audio)  # Past this, its slots pause sooner.
        self.transcripts = Budget(shared.transcripts, shared.socket_input)  # Past this, they are cut shorter.
        self.streams = 0
