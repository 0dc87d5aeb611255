"""Takes several of a stream's first steps in one pass, by guessing the model's choices.

Until audio begins, a step's input depends only on whether the model chose to wait or to start a word in the
steps before. So the host guesses those choices, and each guessed step becomes a row of one pass. The rows up
to the first wrong guess had the right input, and are kept. The next pass goes on from there.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ....interface.text_tokens import NEW_WORD, NOTHING
from .script import Choice, Taken, TextTokens, WordScript

# Costs are measured in ordinary steps, which guess nothing.
RISKED_SHARE = 0.15  # A start stops guessing once wrong guesses have cost this share of its steps.
HOST_COST = 0.1  # What a pass costs besides: the host makes the guesses, and waits for the result.
LEAST_CHANCE = 0.03  # A row that is less likely to be kept is not worth the host's time.
MEMORY = 0.99  # the weight that earlier choices keep at each new one
TIMINGS = 3
MUCH_QUICKER = 0.7


class GuessedStep(NamedTuple):
    text_before: TextTokens
    wants_word: bool  # the guess
    chance: float  # the probability that all the guesses before it are right


@dataclass(slots=True)
class LeadIn:
    """The steps that one stream takes before its audio begins."""

    script: WordScript
    steps: int  # the most that may be guessed
    credit: float
    texts: list[TextTokens] = field(default_factory=list)  # of the steps taken
    rows: list[GuessedStep] = field(default_factory=list)  # of the pass that is under way

    @property
    def steps_left(self) -> int:
        return self.steps - len(self.texts)


class Guesser:
    """Learns the model's habits from all streams, and knows what a wider pass costs."""

    def __init__(self, time_pass: Callable[[int], float], widths: Sequence[int], spare_rows: int) -> None:
        """A pass has a row for each slot, and up to `spare_rows` more for guessed steps."""
        self._spare_rows = spare_rows
        self._seen: defaultdict[Choice, list[float]] = defaultdict(lambda: [0.0, 0.0])  # waits, starts
        self._time_pass, self._widths = time_pass, widths
        self._seconds = self._time_widths()

    def _time_widths(self) -> np.ndarray:
        # In rounds, so that a busy moment does not fall on one width alone.
        timings = [[self._time_pass(width) for width in self._widths] for _ in range(TIMINGS)]
        return np.maximum.accumulate(np.min(timings, 0))

    def check_timings(self) -> None:
        """Times the passes again if they were first timed on a busy machine. The engine must be idle."""
        if self._time_pass(self._widths[0]) < MUCH_QUICKER * self._seconds[0]:
            self._seconds = self._time_widths()

    def begin(self, script: WordScript, steps: int) -> LeadIn:
        return LeadIn(script, steps, RISKED_SHARE * steps)

    def plan(self, leads: list[LeadIn], other_rows: int, misses_tick: bool) -> None:
        """Chooses the steps that each lead-in guesses in the next pass, and puts them in its `rows`.

        One that gets no rows is better served by ordinary steps from here on. `misses_tick` says that the
        next tick is launched before this one is read, so a stream that guesses has to sit that tick out.
        """
        fixed_cost, plain_rows = HOST_COST + misses_tick, other_rows + len(leads)
        leads = [lead for lead in leads if lead.steps_left and lead.credit >= fixed_cost]
        if not 0 < len(leads) <= self._spare_rows:
            return
        runs = [self._guess(lead) for lead in leads]
        expected = [list(accumulate(row.chance for row in run)) for run in runs]
        certain = [sum(row.chance == 1 for row in run) for run in runs]
        best = (0.0, 0, 0.0)
        for depth in range(1, max(map(len, runs)) + 1):
            if (added := sum(min(depth, len(run)) - 1 for run in runs)) > self._spare_rows:
                break
            cost = self._time(plain_rows + added) / self._time(plain_rows) + fixed_cost
            if all(cost - min(depth, sure) <= lead.credit for lead, sure in zip(leads, certain, strict=True)):
                steps = sum(each[min(depth, len(each)) - 1] for each in expected) / len(leads)
                best = max(best, (steps / cost, depth, cost))
        speed, depth, cost = best
        if speed > 1 or not misses_tick:
            for lead, run in zip(leads, runs, strict=True):
                lead.rows, lead.credit = run[:depth], lead.credit - cost

    def accept(self, lead: LeadIn, wishes: Sequence[int]) -> list[Taken]:
        """Take the steps whose rows had the right input. `wishes` has the model's text token for each row."""
        rows, lead.rows, steps = lead.rows, [], []
        for row, wish in zip(rows, wishes, strict=True):
            choice, wants_word = lead.script.choice, wish == NEW_WORD
            text, taken = lead.script.advance(wants_word)
            lead.texts.append(text)
            steps.append(taken)
            if choice is not None:
                seen = self._seen[choice] = [count * MEMORY for count in self._seen[choice]]
                seen[wants_word] += 1
                if wants_word != row.wants_word:
                    break
        lead.credit += len(steps)
        return steps

    def predict(self, choice: Choice) -> tuple[bool, float]:
        """Whether the model will want a word, and the chance that this is right."""
        waits, starts = self._seen[choice]
        return starts > waits, (max(waits, starts) + 1) / (waits + starts + 2)

    def _guess(self, lead: LeadIn) -> list[GuessedStep]:
        script, rows, chance = lead.script.fork(lead.steps_left), [], 1.0
        text = lead.texts[-1] if lead.texts else (NOTHING, NOTHING)
        while len(rows) < lead.steps_left and script.can_step and chance >= LEAST_CHANCE:
            choice = script.choice
            wants_word, confidence = (False, 1.0) if choice is None else self.predict(choice)
            rows.append(GuessedStep(text, wants_word, chance))
            text, chance = script.advance(wants_word)[0], chance * confidence
        return rows

    def _time(self, rows: int) -> float:
        widths, seconds = self._widths, self._seconds
        last_slope = (seconds[-1] - seconds[-2]) / (widths[-1] - widths[-2])
        return float(np.interp(rows, widths, seconds) + last_slope * max(0, rows - widths[-1]))
