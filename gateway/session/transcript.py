"""The words that a listener has heard, for a client that interrupts."""

from collections import deque

from ..streams.events import Spoken


class Transcript:
    """It keeps the latest words that were sent. A word counts as heard once half of it has played."""

    def __init__(self, max_characters: int) -> None:
        self._words: deque[Spoken] = deque()
        self._room = max_characters

    def add(self, word: Spoken) -> None:
        self._words.append(word)
        self._room -= len(word.text) + 1
        while self._room < 0:
            self._room += len(self._words.popleft().text) + 1

    def until(self, seconds: float) -> str:
        heard = (word for word in self._words if (word.start_s + word.stop_s) / 2 <= seconds)
        return " ".join(word.text for word in heard if word.text) if seconds else ""
