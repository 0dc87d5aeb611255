"""Times made-up ticks of each width: at warm-up, and again whenever the engine has been idle."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..interface.slots import SlotModel

LONGEST_FRAMES = 2  # A wider tick than the first that takes this long is of no use to a listener.


@dataclass
class Survey:
    seconds: dict[int, float] = field(default_factory=dict)  # by rows, with empty contexts
    # Rows, and the share of their time that full contexts add. A busy machine slows both ticks of a pair.
    growth: list[tuple[int, float]] = field(default_factory=list)

    def take(self, model: SlotModel, repeats: int, pairs: int) -> Iterator[None]:
        """It pauses between ticks, so that real work need wait for only one."""
        rows, seconds = 0, 0.0
        while rows < model.max_rows and seconds < LONGEST_FRAMES * model.info.framing.seconds:
            rows = min(2 * rows or 1, model.max_rows)
            for _ in range(repeats):
                yield
                latest = model.time_tick(rows)
                seconds = self.seconds[rows] = min(latest, self.seconds.get(rows, latest))
        # Each row reads its own context, so one width tells the cost for all of them.
        for pair in range(pairs if model.longest_context and seconds else 0):
            if pair:
                yield
                seconds = model.time_tick(rows)
            yield
            self.growth.append((rows, max(0, model.time_long_tick(rows) / seconds - 1)))
