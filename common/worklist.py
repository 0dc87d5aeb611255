"""Works through a client's input in order, in that client's share of the event loop."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable

from .errors import RequestError
from .turns import Steps, TimeShare

logger = logging.getLogger(__name__)


class Worklist:
    def __init__(self, time: TimeShare) -> None:
        self.task: asyncio.Task[None] | None = None  # while there is work left
        self._time = time
        self._work: deque[Steps[None]] = deque()

    def take(self, steps: Steps[None], on_turn: Callable[[RequestError | None], None]) -> None:
        """It begins at once if it may, and an error is then raised. `on_turn` follows each later turn."""
        if self.task or not self._time.advance(steps):
            self._work.append(steps)
            self.task = self.task or asyncio.create_task(self._go_on(on_turn))

    def cancel(self) -> None:
        if self.task:
            self.task.cancel()
        self._drop_work()

    async def _go_on(self, on_turn: Callable[[RequestError | None], None]) -> None:
        while self._work:
            await self._time.wait_for_turn()
            error = None
            try:
                while self._work and self._time.advance(self._work[0]):
                    self._work.popleft()
            except RequestError as refusal:
                error = refusal.with_traceback(None)
            except Exception:  # The client would otherwise wait for ever.
                logger.exception("a client's input failed")
                error = RequestError("the server could not read this input", "engine_failed")
            if error or not self._work:
                self._drop_work()
            on_turn(error)

    def _drop_work(self) -> None:
        self.task = None
        while self._work:
            self._work.pop().close()
