"""Speaks one phrase with one Piper voice, and times its words."""

import copy
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from piper import PhonemeType, PiperConfig
from piper.const import BOS, PAD
from piper.phoneme_ids import phonemes_to_ids

from ..phrase.letters import mark_letters
from ..phrase.parts import speak_in_parts
from ..phrase.speaker import Phrase, Speaker, gap_after
from .decoding import Decoding
from .graph import Graph
from .phonemes import PiperPhonemes
from .settings import read_piper_settings

MAX_PHONEMES_PER_RUN = 300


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
            words = mark_letters(words)
        speak_run = partial(self._speak_run, random, variation)
        return speak_in_parts(words, self._phonemes, speak_run, MAX_PHONEMES_PER_RUN, gap_after(words[-1]))

    def _speak_run(
        self, random: np.random.Generator, variation: float, phonemes: list[str]
    ) -> tuple[Phrase, list[float]]:
        """Encodes it now, and decodes it as it is read."""
        rate = self._config.sample_rate
        hop = self._config.hop_length / rate
        durations, decoding = self._encode(phonemes, random, variation)

        def read(seconds: float) -> np.ndarray:
            return decoding.read(math.ceil(seconds / hop))

        starts = (self._starts(phonemes, durations) * hop).tolist()
        return Phrase(read, int(durations.sum()) * hop, [], 0, rate), starts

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
