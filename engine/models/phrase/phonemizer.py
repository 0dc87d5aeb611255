"""Turns text into phonemes outside the worker, because espeak-ng overruns its buffers on some texts."""

import logging
import textwrap
from collections.abc import Callable
from itertools import chain, islice

from ....common.errors import RequestError
from ....common.isolation import CallFailed, Isolated
from .job import note_outsized, note_waste

logger = logging.getLogger(__name__)

CPU_SECONDS = 1.0  # for a phrase. espeak-ng takes a few milliseconds.
BIT_CHARACTERS = 20
# Too many initials overrun a buffer of espeak-ng's. It does not always crash then, and may drop most of them.
MAX_FULL_STOPS = 20

Sentences = list[list[str]]  # the phonemes of each


class Phonemizer:
    def __init__(self, convert: Callable[[str], Sentences], sample_text: str) -> None:
        """It returns while `convert` is still loading. `Isolated` says what such a function must be like."""
        self._convert = Isolated(convert, sample_text, CPU_SECONDS)

    def __call__(self, texts: list[str]) -> list[Sentences]:
        """Give it all the texts of a phrase at once, since each call takes a process."""
        if any(text.count(".") > MAX_FULL_STOPS for text in texts):
            note_outsized()
            return self._in_bits(texts)
        try:
            return self._convert.map(texts)
        except CallFailed:
            logger.warning("the phonemizer failed on a phrase, which is tried again in short bits")
            note_waste()
        return self._in_bits(texts)

    def _in_bits(self, texts: list[str]) -> list[Sentences]:
        bits = [textwrap.wrap(text, BIT_CHARACTERS) for text in texts]
        try:
            results = iter(self._convert.map(list(chain(*bits))))
        except CallFailed:
            raise RequestError("the phonemizer cannot read a phrase of this text") from None
        return [list(chain(*islice(results, len(each)))) for each in bits]
