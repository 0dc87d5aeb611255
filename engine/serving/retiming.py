"""Decides when to time the model again, since a warm-up on a busy host must not stand for good."""

from collections.abc import Callable, Iterator

from ..interface.slots import SlotModel
from .pace import Pace
from .survey import Survey

IDLE_SECONDS = 1.0  # without a tick, before a survey
FIRST_INTERVAL, LONGEST_INTERVAL = 2.0, 60.0  # It doubles from one timing to the next.


class Retiming:
    """An idle model is surveyed. A busy one is timed by its real ticks, with one exception.

    With admission off, every tick may be wide and slow, and none would show that one stream could keep up.
    A tick of one row is then put between them.
    """

    def __init__(self, model: SlotModel, pace: Pace, clock: Callable[[], float]) -> None:
        self._model, self._pace, self._clock = model, pace, clock
        self._interval = FIRST_INTERVAL
        self._timed_at = self._worked_at = clock()
        self._steps: Iterator[None] | None = None  # of the survey that is under way

    @property
    def is_surveying(self) -> bool:
        return self._steps is not None

    @property
    def wants_lone_tick(self) -> bool:
        pace = self._pace
        latest = max(self._timed_at, pace.judged_at)
        return not pace.is_real_time and self._clock() - latest >= self._interval

    def time_lone_tick(self) -> None:
        self._pace.record_lone(self._model.time_tick(1), self._clock())
        self._put_off()

    def on_work(self) -> None:
        self._worked_at = self._clock()
        if self.is_surveying:
            self._put_off()

    def on_idle(self) -> None:
        """It takes at most one tick."""
        now = self._clock()
        is_due = now - self._timed_at >= self._interval and now - self._worked_at >= IDLE_SECONDS
        if is_due and self._steps is None and self._pace.tick(1):
            self._steps = self._survey_in_steps()
        if self._steps is not None:
            next(self._steps, None)

    def _survey_in_steps(self) -> Iterator[None]:
        survey = Survey()
        yield from survey.take(self._model, repeats=1, pairs=1)
        self._pace.record_survey(survey, self._clock())
        self._put_off()

    def _put_off(self) -> None:
        self._steps, self._timed_at = None, self._clock()
        longer = min(2 * self._interval, LONGEST_INTERVAL)
        self._interval = FIRST_INTERVAL if self._pace.may_be_real_time else longer
