"""Predicts how long ticks take."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from statistics import median, median_low
from typing import NamedTuple

import numpy as np

from ..interface.capacity import BUSY_SHARE
from .survey import Survey

TICKS_REMEMBERED = 33
SURVEYS_REMEMBERED = 3
PAIRS_REMEMBERED = 5
FIRST_GUESS_OF_START = 0.4  # of a full tick
TICKS_TO_LOWER = 9  # of similar widths. Their median must be this far below the curve:
CLEARLY_FASTER = 0.95
LONE_TICKS_REMEMBERED = 5
SLOW_FOR_SECONDS = 30  # before a model that was real time counts as slower than that


class Timing(NamedTuple):
    rows: int
    fill: float  # the mean of the contexts, as a share of the longest
    seconds: float


class Pace:
    """A curve of the best that each width has lately done, scaled up by how recent ticks compare with it.

    Interference only ever adds time. So a tick that beats the curve shows that its own width was mistimed,
    whereas one that lags shows a busy machine, which counts for every width.
    """

    def __init__(self, first: Survey, max_rows: int, frame_seconds: float) -> None:
        self._frame_seconds, self._usable = frame_seconds, BUSY_SHARE * frame_seconds
        self._max_rows = max_rows
        self._best = deque([dict(first.seconds)], SURVEYS_REMEMBERED)  # each by rows
        self._growth = deque(first.growth, PAIRS_REMEMBERED)
        self._recent = {voiced: deque[Timing](maxlen=TICKS_REMEMBERED) for voiced in (True, False)}
        self._by_width: defaultdict[int, list[Timing]] = defaultdict(list)
        self._fill = 0.0  # of the latest tick
        self._fit()
        self._lone = deque([self._curve[1]] * LONE_TICKS_REMEMBERED, LONE_TICKS_REMEMBERED)
        self._slow_since: float | None = None
        self.judged_at = -float("inf")  # when a tick last told whether one stream could keep up
        self.is_real_time = self._curve[1] <= self._usable

    # Predictions

    def tick(self, rows: int, voiced: bool = True, fill: float | None = None) -> float:
        """Without `fill`, the contexts are as long as in the latest tick."""
        fill = self._fill * voiced if fill is None else fill
        return self._unscaled(min(rows, self._max_rows), fill) * self._scale[voiced]

    def round(self, streams: int, fill: float | None = None) -> float:
        """To give each a frame, in as many ticks as that takes."""
        whole, rest = divmod(streams, self._max_rows)
        return (whole and whole * self.tick(self._max_rows, True, fill)) + self.tick(rest, True, fill)

    def rows_within(self, seconds: float) -> int:
        return bisect_right(range(1, self._max_rows + 1), seconds, key=self.tick)

    def streams_at(self, speed: float, most: int, fill_of: Callable[[int], float]) -> int:
        """How many can play at this speed, up to `most`. `fill_of` gives the fill of so many."""

        def seconds(streams: int) -> float:
            return self.round(streams, fill_of(streams))

        usable = self._usable / speed
        return most if seconds(most) <= usable else bisect_right(range(1, most), usable, key=seconds)

    @property
    def may_be_real_time(self) -> bool:
        """The latest tick says so, but too few have."""
        return not self.is_real_time and self._lone[-1] <= self._usable

    # Evidence

    def record(self, timing: Timing, voiced: int, now: float, has_pass: bool = False) -> None:
        """A tick with many of both kinds of row says little about either.

        With `has_pass`, its starting rows took several steps each, which is no part of what listeners cost.
        """
        if not (self._curve[timing.rows] and timing.seconds) or 0 < voiced < 0.75 * timing.rows:
            return
        is_all_voiced = voiced == timing.rows
        if voiced and has_pass:
            timing = Timing(voiced, timing.fill, timing.seconds - self.tick(timing.rows - voiced, False))
        self._recent[voiced > 0].append(timing)
        (ratios := self._ratios[voiced > 0]).append(self._ratio(timing))
        self._scale[voiced > 0] = max(median(ratios), voiced > 0)
        if voiced:
            self._fill = timing.fill
        if is_all_voiced:
            self._judge(timing, now)
            self._lower_if_faster(timing)

    def record_lone(self, seconds: float, now: float) -> None:
        """A made-up tick of one row."""
        self._judge(Timing(1, 0, seconds), now)
        self._lower(1, seconds)

    def record_survey(self, survey: Survey, now: float) -> None:
        """It tells how busy the machine is now, and the ticks before the idle time no longer do."""
        self._best.append(dict(survey.seconds))
        self._growth += survey.growth
        self._recent[True].clear()
        self._recent[True] += (Timing(rows, 0, seconds) for rows, seconds in survey.seconds.items())
        self._fit(first_guesses=0)
        self._judge(Timing(1, 0, survey.seconds[1]), now)

    def _judge(self, timing: Timing, now: float) -> None:
        """A slow, wide tick is no evidence, or overload would turn admission off and so feed itself."""
        if timing.rows > 1 and timing.seconds > self._usable:
            return
        self.judged_at = now
        self._lone.append(self._ratio(timing) * self._curve[timing.rows])
        typical = median(self._lone)
        if typical <= self._frame_seconds:
            self._slow_since = None
            self.is_real_time |= typical <= self._usable
        elif self._slow_since is None:
            self._slow_since = now
        elif now - self._slow_since >= SLOW_FOR_SECONDS:
            self.is_real_time = False

    def _lower_if_faster(self, timing: Timing) -> None:
        (similar := self._by_width[timing.rows.bit_length()]).append(timing)
        if len(similar) == TICKS_TO_LOWER:
            typical = sorted(similar, key=self._ratio)[TICKS_TO_LOWER // 2]
            similar.clear()
            self._lower(typical.rows, self._ratio(typical) * self._curve[typical.rows])

    def _lower(self, rows: int, seconds: float) -> None:
        if seconds < CLEARLY_FASTER * self._curve[rows]:
            self._best[-1][rows] = seconds
            self._fit()

    def _fit(self, first_guesses: int = 3) -> None:
        self._curve = _curve_under((point for best in self._best for point in best.items()), self._max_rows)
        self._full_context = median_low(  # what it adds to a tick, for each row
            [share * self._curve[rows] / rows for rows, share in self._growth] or [0]
        )
        self._ratios = {
            voiced: deque([*guesses, *map(self._ratio, self._recent[voiced])], TICKS_REMEMBERED)
            for voiced, guesses in ((True, [1.0] * first_guesses), (False, [FIRST_GUESS_OF_START] * 3))
        }
        self._scale = {voiced: max(median(ratios), voiced) for voiced, ratios in self._ratios.items()}

    def _unscaled(self, rows: int, fill: float) -> float:
        return self._curve[rows] + self._full_context * rows * fill

    def _ratio(self, timing: Timing) -> float:
        return timing.seconds / self._unscaled(timing.rows, timing.fill)


def _curve_under(points: Iterable[tuple[int, float]], max_rows: int) -> list[float]:
    """Seconds by rows. A point was mistimed if a wider one is quicker, or a narrower one is for each row."""
    rows, seconds = np.array(sorted(dict(sorted(points, reverse=True)).items())).T
    sound = seconds <= np.minimum.accumulate(seconds[::-1])[::-1]
    sound &= seconds / rows <= np.minimum.accumulate(seconds / rows)
    widths = np.arange(max_rows + 1)
    curve = np.interp(widths, rows[sound], seconds[sound]) * np.maximum(1, widths / rows[sound][-1])
    return [0.0, *curve[1:].tolist()]
