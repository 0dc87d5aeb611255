"""How long the streams' contexts are, and how long they may grow."""

from collections.abc import Callable

from ..interface.slots import Entry, Pause, SlotModel

STEPS_PER_WORD = 5  # at 150 words a minute
STEPS_AROUND_TEXT = 24  # before its first frame and after its last word


class Contexts:
    """A stream is admitted for good, so it counts for the length that it may reach.

    That is the longest until its text has ended. A fill is a mean length, as a share of the longest.
    """

    def __init__(self, model: SlotModel) -> None:
        self._model = model
        self._needed: dict[int, int] = {}  # steps for the text so far, by live slot whose text is open
        self._reach: dict[int, int] = {}  # by live slot whose text has ended

    def open(self, slot: int) -> None:
        """For a live stream."""
        if self._model.longest_context:
            self._needed[slot] = STEPS_AROUND_TEXT

    def push(self, slot: int, entry: Entry) -> None:
        if slot in self._needed:
            self._needed[slot] += entry.frames if isinstance(entry, Pause) else STEPS_PER_WORD

    def end(self, slot: int) -> None:
        if slot in self._needed:
            needed = max(self._needed.pop(slot), self._model.context(slot))
            self._reach[slot] = min(needed, self._model.longest_context)

    def free(self, slot: int) -> None:
        self._needed.pop(slot, None)
        self._reach.pop(slot, None)

    def observe(self, slots: list[int]) -> float:
        """Returns their fill now. One that has outgrown its text, as with a prefix, counts for more."""
        if not self._model.longest_context:
            return 0
        lengths, reach = list(map(self._model.context, slots)), self._reach
        for slot, length in zip(slots, lengths, strict=True):
            if length > reach.get(slot, length):
                reach[slot] = length
        return sum(lengths) / len(slots) / self._model.longest_context

    def planned_fill(self) -> Callable[[int], float]:
        """For a number of streams: the live ones, and as many newcomers as make it up."""
        spared = len(self._reach) - sum(self._reach.values()) / (self._model.longest_context or 1)
        live = len(self._reach) + len(self._needed)
        return lambda streams: 1 - spared / max(streams, live)
