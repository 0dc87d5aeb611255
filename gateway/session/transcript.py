"""The words that a listener has heard, for a client that interrupts."""

from ..streams.caller import Budget
from ..streams.events import Spoken
from ..streams.packed_queue import PackedQueue

KEPT_CHARACTER_BYTES = 4
LEAST_CHARACTERS = 4096  # are kept, even if the budget is exceeded


class Transcript:
    """It keeps the latest words that were sent. A word counts as heard once half of it has played."""

    def __init__(self, max_characters: int, budget: Budget) -> None:
        self._words: PackedQueue[tuple[float, str]] = PackedQueue()  # with the time of each one's middle
        self._characters, self._most, self._budget = 0, max_characters, budget

    def add(self, word: Spoken) -> None:
        if not word.text:
            return
        self._words.append(((word.start_s + word.stop_s) / 2, word.text))
        before = self._characters
        self._characters += len(word.text) + 1
        # Over the budget it stops growing, which spreads the work of cutting it.
        most = min(self._most, max(before, LEAST_CHARACTERS)) if self._budget.is_exceeded else self._most
        while self._characters > most:
            self._characters -= len(self._words.pop_first()[1]) + 1
        self._budget.add(KEPT_CHARACTER_BYTES * (self._characters - before))

    def until(self, seconds: float) -> str:
        return " ".join([text for middle, text in self._words if middle <= seconds]) if seconds else ""

    def close(self) -> None:
        self._budget.add(-KEPT_CHARACTER_BYTES * self._characters)
