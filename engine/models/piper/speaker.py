"""Speaks one phrase with one Piper voice, and times its words."""

import copy
import math
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from piper import PhonemeType, PiperConfig
from piper.const import BOS, PAD
from piper.phoneme_ids import phonemes_to_ids

from ....common.errors import RequestError
from ...interface.slots import WordTime
from ..phrase.alignment import word_spans
from ..phrase.job import note_outsized
from ..phrase.speaker import Phrase, Speaker, gap_after
from .decoding import Decoding
from .graph import Graph
from .phonemes import PiperPhonemes
from .settings import read_piper_settings

# A run's memory and time grow faster than its length, and a few numbers make a long phrase.
MAX_PHONEMES_PER_RUN = 300
MAX_PHONEMES = 6000  # in a phrase
_DIGIT = "(?:zero|one|two|three|four|five|six|seven|eight|nine)"
# How a code goes on after an A, and "A five dollar fee" does not.
_SPELLING = re.compile(rf"(?:{_DIGIT} )?[A-Z]\b(?![-'])|{_DIGIT}(?:[,.]|$| {_DIGIT}\b(?!-))")


@dataclass
class _Plan:
    """What is left to say of a phrase."""

    runs: deque[list[str]]
    spans: deque[tuple[int, int]]  # the phonemes of each word that has yet to be timed
    gap: float
    starts: list[float] = field(default_factory=list)  # of each phoneme so far, from the latest part's start


class PiperSpeaker(Speaker):
    def __init__(self, file: Path) -> None:
        self._config = PiperConfig.from_dict(read_piper_settings(Path(f"{file}.json")))
        self._phonemes = PiperPhonemes(self._config)  # It loads while the graph does.
        self._graph = Graph(file)
        self.sample_text = self._phonemes.sample_text

    def numbered(self, number: int) -> Self:
        speaker = copy.copy(self)
        speaker._config = replace(self._config, default_speaker_id=number)
        return speaker

    def speak(self, words: list[str], random: np.random.Generator, variation: float) -> Phrase:
        if self._config.phoneme_type is PhonemeType.ESPEAK:
            words = _mark_letters(words)
        *alone, phonemes = self._phonemes([*words, " ".join(words)])
        if not any(phoneme.isalpha() for phoneme in phonemes):
            return Phrase.of(np.zeros(0, np.float32), [WordTime(0, 0)] * len(words), "")
        if len(phonemes) > MAX_PHONEMES:
            raise RequestError(f"a phrase has more than {MAX_PHONEMES} phonemes", "limit")
        if len(phonemes) > MAX_PHONEMES_PER_RUN:
            note_outsized()
        plan = _Plan(deque(_runs(phonemes)), deque(word_spans(phonemes, alone)), gap_after(words[-1]))
        return self._next_part(plan, random, variation, 0)

    def _next_part(self, plan: _Plan, random: np.random.Generator, variation: float, after: float) -> Phrase:
        """Encodes one run. `after` is how long the part before it lasted."""
        rate, run = self._config.sample_rate, plan.runs.popleft()
        hop = self._config.hop_length / rate
        durations, decoding = self._encode(run, random, variation)
        starts = (self._starts(run, durations) * hop).tolist()
        if plan.starts:  # A run's first sound begins before its phoneme, during BOS and its pad.
            starts[0] = 0.0
        plan.starts = [start - after for start in plan.starts[:-1]] + starts
        times: list[WordTime] = []
        while plan.spans and plan.spans[0][1] < len(plan.starts):
            times.append(WordTime(*(plan.starts[index] for index in plan.spans.popleft())))

        def read(seconds: float) -> np.ndarray:
            return decoding.read(math.ceil(seconds / hop))

        rest = partial(self._next_part, plan, random, variation) if plan.runs else None
        return Phrase(read, int(durations.sum()) * hop, times, 0 if rest else plan.gap, rate, rest)

    def _encode(
        self, phonemes: list[str], random: np.random.Generator, variation: float
    ) -> tuple[np.ndarray, Decoding]:
        config = self._config
        ids = phonemes_to_ids(phonemes, config.phoneme_id_map)
        scales = [config.noise_scale * variation, config.length_scale, config.noise_w_scale * variation]
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        if config.num_speakers > 1:
            inputs["sid"] = np.array([config.default_speaker_id], np.int64)
        return self._graph.encode(inputs, random)

    def _starts(self, phonemes: list[str], durations: np.ndarray) -> np.ndarray:
        """The frame at which each phoneme starts, and the last one ends."""
        # Each symbol is followed by a pad, and the first symbol is BOS.
        id_map = self._config.phoneme_id_map
        last_ids = np.cumsum([len(id_map[symbol]) + len(id_map[PAD]) for symbol in (BOS, *phonemes)]) - 1
        return np.cumsum(durations, dtype=int)[last_ids]


def _mark_letters(words: list[str]) -> list[str]:
    """espeak reads a lone A as the article unless a hyphen follows. It is one only at a clause's start."""

    def is_article(index: int) -> bool:
        starts_clause = index == 0 or words[index - 1].endswith((",", "."))
        return starts_clause and not _SPELLING.match(" ".join(words[index + 1 : index + 3]))

    return ["A-" if word == "A" and not is_article(index) else word for index, word in enumerate(words)]


def _runs(phonemes: list[str]) -> Iterator[list[str]]:
    """Cuts after a space where there is one."""
    while len(phonemes) > MAX_PHONEMES_PER_RUN:
        spaces = (index + 1 for index in range(MAX_PHONEMES_PER_RUN) if phonemes[index] == " ")
        cut = max(spaces, default=MAX_PHONEMES_PER_RUN)
        yield phonemes[:cut]
        phonemes = phonemes[cut:]
    yield phonemes
