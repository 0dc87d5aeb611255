"""Speaks one phrase with one Piper voice, and times its words."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from piper import PiperConfig, PiperVoice
from piper.const import BOS, PAD

from ....common.errors import RequestError
from ...interface.slots import SAMPLE_RATE, WordTime
from ..phrase.alignment import word_spans
from ..phrase.speaker import Phrase, Speaker, resample, silence
from .graph import open_graph

AUDIBLE_LEVEL = 0.015
NOISE_VALUES = 65_521  # A prime, so that the vector's repeats do not line up across channels.
# A run's memory and time grow faster than its length, and a few numbers make a long phrase.
MAX_PHONEMES_PER_RUN = 300
MAX_PHONEMES = 6000  # in a phrase


class PiperSpeaker(Speaker):
    def __init__(self, file: Path) -> None:
        self._config = PiperConfig.from_dict(json.loads(Path(f"{file}.json").read_bytes()))
        self._session, self._noise_inputs = open_graph(file)
        self._piper = PiperVoice(self._session, self._config)

    def speak(self, words: list[str], random: np.random.Generator, variation: float) -> Phrase:
        words = _mark_letters(words)
        alone = [self._phonemes(word) for word in words]
        phonemes = self._phonemes(" ".join(words))
        if not any(phoneme.isalpha() for phoneme in phonemes):
            return Phrase(silence(0).frames, [WordTime(0, 0)] * len(words))
        if len(phonemes) > MAX_PHONEMES:
            raise RequestError(f"a phrase has more than {MAX_PHONEMES} phonemes", "limit")
        pcm, starts = np.zeros(0, np.float32), [0.0]
        for run in _runs(phonemes):
            audio, times = self._synthesize(run, random, variation)
            starts[-1:] = [len(pcm) / SAMPLE_RATE + time for time in times]
            pcm = np.concatenate([pcm, audio])
        times = [WordTime(starts[first], starts[last]) for first, last in word_spans(phonemes, alone)]
        return Phrase.of(pcm, times, words[-1])

    def _phonemes(self, text: str) -> list[str]:
        # Piper would read [[...]] as raw phonemes.
        sentences = self._piper.phonemize(text.replace("[", " ").replace("]", " "))
        phonemes = [phoneme for sentence in sentences for phoneme in (*sentence, " ")][:-1]
        return [phoneme for phoneme in phonemes if phoneme in self._config.phoneme_id_map]

    def _synthesize(
        self, phonemes: list[str], random: np.random.Generator, variation: float
    ) -> tuple[np.ndarray, list[float]]:
        """Returns the audio, and the second at which each phoneme starts and the last one ends."""
        config = self._config
        ids = self._piper.phonemes_to_ids(phonemes)
        scales = [config.noise_scale * variation, config.length_scale, config.noise_w_scale * variation]
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
            **{name: random.standard_normal(NOISE_VALUES, np.float32) for name in self._noise_inputs},
        }
        if config.num_speakers > 1:
            inputs["sid"] = np.array([config.default_speaker_id], np.int64)
        outputs: Any = self._session.run(None, inputs)
        ends = np.cumsum(outputs[1].ravel(), dtype=float) * config.hop_length / config.sample_rate
        # Each symbol is followed by a pad, and the first symbol is BOS.
        id_map = config.phoneme_id_map
        last_ids = np.cumsum([len(id_map[symbol]) + len(id_map[PAD]) for symbol in (BOS, *phonemes)]) - 1
        pcm, times = resample(outputs[0].ravel(), config.sample_rate), ends[last_ids]
        # The first sound often begins well before its phoneme, during BOS and its pad.
        audible = np.flatnonzero(np.abs(pcm) > AUDIBLE_LEVEL)
        times[0] = min([times[0], *audible[:1] / SAMPLE_RATE])
        return pcm, times.tolist()


def _mark_letters(words: list[str]) -> list[str]:
    """espeak reads a lone A as the article, as in a booking code, unless a hyphen follows."""
    spelling = len(words) > 1 and len(words[1].rstrip(",.")) == 1 and words[1].isupper()
    return ["A-" if word == "A" and (index or spelling) else word for index, word in enumerate(words)]


def _runs(phonemes: list[str]) -> Iterator[list[str]]:
    """Cuts after a space where there is one."""
    while len(phonemes) > MAX_PHONEMES_PER_RUN:
        spaces = (index + 1 for index in range(MAX_PHONEMES_PER_RUN) if phonemes[index] == " ")
        cut = max(spaces, default=MAX_PHONEMES_PER_RUN)
        yield phonemes[:cut]
        phonemes = phonemes[cut:]
    yield phonemes
