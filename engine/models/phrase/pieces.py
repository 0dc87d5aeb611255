"""Reads a phrase in pieces that grow, so that its start is heard while the rest is being decoded."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...interface.slots import FRAME_SAMPLES, SAMPLE_RATE, WordTime
from .job import begin_step
from .loudness import Leveller
from .speaker import Phrase

# Each piece is twice as long as the one before, up to a limit, and is made while that one plays.
FIRST_PIECE_SECONDS, LONG_PIECE_SECONDS = 0.6, 3.0
CAUTION = 1.25  # The pieces to come may be slower than the last one by this factor.
AUDIBLE_LEVEL = 0.02


class AudioPiece(NamedTuple):
    frames: np.ndarray  # [count, FRAME_SAMPLES]
    words: list[WordTime]  # All of a phrase's come with its first piece.
    is_last: bool = True


def pause(frames: int) -> AudioPiece:
    return AudioPiece(np.zeros((frames, FRAME_SAMPLES), np.float32), [])


def pieces_of(
    phrase: Phrase, gain: float, spoken: float, clock: Callable[[], float] = time.perf_counter
) -> Iterator[AudioPiece]:
    """`spoken` is the seconds of the stream's earlier phrases.

    The cuts follow from lengths alone, so the samples never depend on timing. The clock only decides when
    they leave: a slow voice keeps its first pieces until the rest can follow them without a gap.
    """
    stops = [phrase.seconds] if phrase.is_whole else _stops(phrase.seconds, spoken)
    held, words = np.zeros(0, np.float32), phrase.words
    with closing(Leveller(phrase.rate, gain)) as leveller:
        for index, (start, stop) in enumerate(pairwise([0, *stops])):
            begin_step()
            began, is_last = clock(), stop == stops[-1]
            held = np.concatenate([held, leveller.convert(phrase.read(stop), is_last)])
            if index == 0:
                words = _from_onset(words, held)
            if is_last:
                padded = len(held) + int(phrase.gap * SAMPLE_RATE)
                held = np.pad(held, (0, padded + -padded % FRAME_SAMPLES - len(held)))
            elif len(held) < FRAME_SAMPLES or (
                words and not _keeps_up(stops[index:], (clock() - began) / (stop - start))
            ):
                continue
            whole, held = np.split(held, [len(held) - len(held) % FRAME_SAMPLES])
            if len(whole) or words:
                yield AudioPiece(whole.reshape(-1, FRAME_SAMPLES), words, is_last)
            words = []


def _stops(seconds: float, spoken: float) -> list[float]:
    """The second at which each piece ends.

    Each cut costs some work twice. So none is made that would leave only a scrap, and a listener who has had
    more speech gets a longer first piece. The limit bounds a piece's memory, and others' wait for its core.
    """
    stops = [length := min(max(FIRST_PIECE_SECONDS, 2 * spoken), LONG_PIECE_SECONDS)]
    while stops[-1] + max(FIRST_PIECE_SECONDS, length / 2) < seconds:
        length = min(2 * length, LONG_PIECE_SECONDS)
        stops.append(stops[-1] + length)
    return [*stops[:-1], seconds]


def _keeps_up(stops: list[float], cost: float) -> bool:
    """Whether each piece is ready in time, if playing starts now with the audio up to `stops[0]` in hand.

    `cost` is the time that a second of audio takes to make.
    """
    return all(CAUTION * cost * (stop - stops[0]) <= start for start, stop in pairwise(stops))


def _from_onset(words: list[WordTime], pcm: np.ndarray) -> list[WordTime]:
    """The first sound often begins well before the time that a model gives its first word."""
    audible = np.flatnonzero(np.abs(pcm) > AUDIBLE_LEVEL)
    if not (words and len(audible)):
        return words
    first = words[0].start_s
    onset = min(first, int(audible[0]) / SAMPLE_RATE)
    return [WordTime(*(onset if each == first else each for each in word)) for word in words]
