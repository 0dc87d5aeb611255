"""What a phrase model has to provide: a voice that turns a few words into audio."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from ....common.sentences import ends_clause, ends_sentence
from ...interface.slots import SAMPLE_RATE, WordTime

SENTENCE_GAP_SECONDS = 0.16
CLAUSE_GAP_SECONDS = 0.04
SAMPLE_TEXT = "Good morning, your order is on its way and should be with you by five."


@dataclass(frozen=True)
class Phrase:
    # Gives the float32 samples that it has not given yet, up to this second at least. A model that can
    # decode a phrase in pieces does that work here, so that the first of them is heard sooner.
    read: Callable[[float], np.ndarray]
    seconds: float
    words: list[WordTime]  # one for each word, from the start of the phrase
    gap: float  # the seconds of silence that follow
    rate: int = SAMPLE_RATE
    # A long phrase may come in parts, so that none takes much time or memory. This makes the next, given the
    # seconds that this one lasted in the end. A word comes with the part in which it stops, so it may start
    # before 0.
    rest: "Callable[[float], Phrase] | None" = None
    is_whole: bool = False  # The first `read` gives all of it.

    @classmethod
    def of(cls, pcm: np.ndarray, words: list[WordTime], last_word: str, rate: int = SAMPLE_RATE) -> Self:
        """For audio that was made whole."""
        unread = iter([pcm.astype(np.float32)])
        seconds, gap = len(pcm) / rate, gap_after(last_word)
        return cls(lambda _: next(unread, pcm[:0]), seconds, words, gap, rate, is_whole=True)


class Speaker(Protocol):
    """One loaded voice. Several threads may use it at once, each for a different stream."""

    def speak(self, words: list[str], random: np.random.Generator, variation: float) -> Phrase:
        """All noise must come from `random`, so that a seed repeats. The audio may be at any level.

        `variation` scales that noise, and is 1 at the default temperature. An error ends only the stream
        that the phrase belongs to, as does a call that hangs. `job.py` has what else a speaker may report.
        """
        ...

    # The rest is optional.

    sample_text: str = SAMPLE_TEXT  # A few seconds that it can say, from which its loudness is measured.

    def numbered(self, number: int) -> Self:
        """One of its speakers, if its format's `Traits` name several. It shares what has been loaded."""
        return self


def gap_after(word: str) -> float:
    return SENTENCE_GAP_SECONDS * ends_sentence(word) + CLAUSE_GAP_SECONDS * ends_clause(word)
