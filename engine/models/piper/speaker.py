"""Speaks one phrase with one Piper voice, and times its words."""

import copy
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from piper import PhonemeType, PiperConfig, PiperVoice
from piper.const import BOS, PAD

from ....common.errors import RequestError
from ...interface.slots import WordTime
from ..phrase.alignment import word_spans
from ..phrase.speaker import SAMPLE_TEXT, Phrase, Speaker, gap_after
from .decoding import Decoding
from .graph import Graph
from .settings import PHONEME_TYPES, read_piper_settings

# A run's memory and time grow faster than its length, and a few numbers make a long phrase.
MAX_PHONEMES_PER_RUN = 300
MAX_PHONEMES = 6000  # in a phrase
_DIGIT = "(?:zero|one|two|three|four|five|six|seven|eight|nine)"
# How a code goes on after an A, and "A five dollar fee" does not.
_SPELLING = re.compile(rf"(?:{_DIGIT} )?[A-Z]\b(?![-'])|{_DIGIT}(?:[,.]|$| {_DIGIT}\b(?!-))")


class PiperSpeaker(Speaker):
    def __init__(self, file: Path) -> None:
        self._config = PiperConfig.from_dict(read_piper_settings(Path(f"{file}.json")))
        self._graph = Graph(file)
        self._piper = PiperVoice(self._graph.encoder, self._config)
        kind = PHONEME_TYPES[self._config.phoneme_type.value]
        self.sample_text = kind.sample_text or SAMPLE_TEXT
        if self._config.phoneme_type is PhonemeType.TEXT:
            self.sample_text = _sample_in_alphabet(self._config)
        try:
            self._phonemes(self.sample_text)
        except ImportError as error:
            raise ValueError(f"its phonemes need {error.name}: pip install '{kind.package}'") from error

    def numbered(self, number: int) -> Self:
        speaker = copy.copy(self)
        speaker._config = replace(self._config, default_speaker_id=number)
        return speaker

    def speak(self, words: list[str], random: np.random.Generator, variation: float) -> Phrase:
        config = self._config
        if config.phoneme_type is PhonemeType.ESPEAK:
            words = _mark_letters(words)
        alone = [self._phonemes(word) for word in words]
        phonemes = self._phonemes(" ".join(words))
        if not any(phoneme.isalpha() for phoneme in phonemes):
            return Phrase.of(np.zeros(0, np.float32), [WordTime(0, 0)] * len(words), "")
        if len(phonemes) > MAX_PHONEMES:
            raise RequestError(f"a phrase has more than {MAX_PHONEMES} phonemes", "limit")
        decodings: list[tuple[int, Decoding]] = []  # each with its first frame
        frames, starts = 0, [0]
        for run in _runs(phonemes):
            durations, decoding = self._encode(run, random, variation)
            run_starts = self._starts(run, durations) + frames
            if decodings:  # A run's first sound begins before its phoneme, during BOS and its pad.
                run_starts[0] = frames
            starts[-1:] = run_starts.tolist()
            decodings.append((frames, decoding))
            frames += int(durations.sum())
        hop = config.hop_length / config.sample_rate

        def read(seconds: float) -> np.ndarray:
            stop = math.ceil(seconds / hop)
            return np.concatenate([each.read(stop - first) for first, each in decodings if first < stop])

        spans = word_spans(phonemes, alone)
        times = [WordTime(starts[first] * hop, starts[last] * hop) for first, last in spans]
        return Phrase(read, frames * hop, times, gap_after(words[-1]), config.sample_rate)

    def _phonemes(self, text: str) -> list[str]:
        known = self._config.phoneme_id_map
        # Piper would read [[...]] as raw phonemes.
        sentences = self._piper.phonemize(text.replace("[", " ").replace("]", " "))
        phonemes = [phoneme for sentence in sentences for phoneme in (*sentence, " ")][:-1]
        if self._config.phoneme_type is PhonemeType.TEXT:  # Its alphabet may have no capitals.
            phonemes = [letter if letter in known else letter.lower() for letter in phonemes]
        return [phoneme for phoneme in phonemes if phoneme in known]

    def _encode(
        self, phonemes: list[str], random: np.random.Generator, variation: float
    ) -> tuple[np.ndarray, Decoding]:
        config = self._config
        ids = self._piper.phonemes_to_ids(phonemes)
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


def _sample_in_alphabet(config: PiperConfig) -> str:
    """For a voice that reads letters. Those of another script take the place of the sample's own."""
    letters = sorted(each for each in config.phoneme_id_map if each.isalpha())
    if not letters or {"a", "e", "t"} <= set(letters):
        return SAMPLE_TEXT
    return "".join(letters[ord(each) % len(letters)] if each.isalpha() else each for each in SAMPLE_TEXT)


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
