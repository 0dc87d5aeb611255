"""Times for characters. The models time whole words, so a word's characters share its time evenly."""

from dataclasses import dataclass, field

from ...streams.events import Spoken
from ..vendors.wire import Fields


@dataclass
class Alignment:
    """Times are in milliseconds from the start of the stream, and never go back."""

    characters: list[str] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)

    def relative_to(self, origin: int) -> Fields:
        """As the websockets have it."""
        return {
            "chars": self.characters,
            "charStartTimesMs": [start - origin for start in self.starts],
            "charDurationsMs": [end - start for start, end in zip(self.starts, self.ends, strict=True)],
        }

    def in_seconds(self) -> Fields:
        """As the HTTP routes have it."""
        return {
            "characters": self.characters,
            "character_start_times_seconds": [start / 1000 for start in self.starts],
            "character_end_times_seconds": [end / 1000 for end in self.ends],
        }


class Aligner:
    def __init__(self) -> None:
        self.end = 0  # of the latest character
        self._alignment = Alignment()

    def add(self, text: str, start_s: float = 0, stop_s: float = 0) -> None:
        """Without times, it takes none."""
        if not text:
            return
        start = max(self.end, round(1000 * start_s))
        self.end = max(start, round(1000 * stop_s))
        length, alignment = self.end - start, self._alignment
        edges = [start + length * index // len(text) for index in range(len(text) + 1)]
        alignment.characters += text
        alignment.starts += edges[:-1]
        alignment.ends += edges[1:]

    def add_word(self, text: str, word: Spoken) -> None:
        """Pipecat shows a word only once a space has followed it."""
        if text:
            self.add(text, word.start_s, word.stop_s)
            self.add(" ")

    def take(self) -> Alignment | None:
        """What has been added since the last call."""
        taken, self._alignment = self._alignment, Alignment()
        return taken if taken.characters else None


class TextAligner(Aligner):
    """For a text that is known in advance. Its characters come back exactly, with their own white space."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._text, self._position = text, 0

    def follow(self, word: Spoken) -> None:
        if (start := self._text.find(word.text, self._position)) >= 0:
            stop = start + len(word.text)
            self._add_until(start, 0, word.start_s)
            self._add_until(stop, word.start_s, word.stop_s)
            self._add_until(stop + self._text.startswith(" ", stop))

    def finish(self, seconds: float) -> None:
        """The last character lasts until the audio ends, where Pipecat starts its next request's clock."""
        self._add_until(len(self._text))
        self.add(self._text[-1:], 0, seconds)

    def _add_until(self, position: int, start_s: float = 0, stop_s: float = 0) -> None:
        self.add(self._text[self._position : min(position, len(self._text) - 1)], start_s, stop_s)
        self._position = position
