"""Speaks a phrase's phonemes in runs of a bounded length, and times its words across them."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ....common.errors import RequestError
from ...interface.slots import WordTime
from .alignment import word_spans
from .job import note_outsized
from .speaker import Phrase

MAX_PHONEMES = 6000  # in a phrase

# Gives a run's audio with no words, and the second at which each phoneme starts and the last one ends.
SpeakRun = Callable[[list[str]], tuple[Phrase, list[float]]]


@dataclass
class _Plan:
    """What is left to say of a phrase."""

    speak_run: SpeakRun
    runs: deque[list[str]]
    spans: deque[tuple[int, int]]  # the phonemes of each word that has yet to be timed
    gap: float
    starts: list[float] = field(default_factory=list)  # of each phoneme so far, from the latest part's start


def speak_in_parts(
    words: list[str],
    phonemize: Callable[[list[str]], list[list[str]]],
    speak_run: SpeakRun,
    longest_run: int,
    gap: float,
) -> Phrase:
    """A run's memory and time grow faster than its length, and a few numbers make a long phrase."""
    *alone, phonemes = phonemize([*words, " ".join(words)])
    if not any(phoneme.isalpha() for phoneme in phonemes):
        return Phrase.of(np.zeros(0, np.float32), [WordTime(0, 0)] * len(words), "")
    if len(phonemes) > MAX_PHONEMES:
        raise RequestError(f"a phrase has more than {MAX_PHONEMES} phonemes", "limit")
    if len(phonemes) > longest_run:
        note_outsized()
    runs, spans = deque(_runs(phonemes, longest_run)), deque(word_spans(phonemes, alone))
    return _next_part(_Plan(speak_run, runs, spans, gap), 0)


def _next_part(plan: _Plan, after: float) -> Phrase:
    """`after` is how long the part before it lasted."""
    part, starts = plan.speak_run(plan.runs.popleft())
    if plan.starts:  # A run's first sound begins before its phoneme, during the symbol that starts a run.
        starts[0] = 0.0
    plan.starts = [start - after for start in plan.starts[:-1]] + starts
    times: list[WordTime] = []
    while plan.spans and plan.spans[0][1] < len(plan.starts):
        times.append(WordTime(*(plan.starts[index] for index in plan.spans.popleft())))
    rest = partial(_next_part, plan) if plan.runs else None
    return replace(part, words=times, gap=0 if rest else plan.gap, rest=rest)


def _runs(phonemes: list[str], longest: int) -> Iterator[list[str]]:
    """Cuts after a space where there is one."""
    while len(phonemes) > longest:
        cut = max((index + 1 for index in range(longest) if phonemes[index] == " "), default=longest)
        yield phonemes[:cut]
        phonemes = phonemes[cut:]
    yield phonemes
