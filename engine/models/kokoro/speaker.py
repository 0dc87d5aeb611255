"""Speaks one phrase with one Kokoro voice, without the silence that the network puts around it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...interface.slots import SAMPLE_RATE
from ..phrase.letters import mark_letters
from ..phrase.parts import speak_in_parts
from ..phrase.speaker import Phrase, Speaker, gap_after
from .network import HOP_SECONDS, Network
from .phonemes import KokoroPhonemes
from .voices import KokoroFormat, read_styles

# The network takes 510, but so many would hold a core and a listener for half a minute of speech.
MAX_PHONEMES_PER_RUN = 250
EARLY_SECONDS = 2 * HOP_SECONDS  # A sound is heard this long before its token's turn.
SOUND_LEVEL = 0.02  # of a run's highest sample
BEFORE_SECONDS, AFTER_SECONDS = 0.02, 0.04  # are kept around the sound, since it swells and fades
MARK_SECONDS = 0.12  # of the silence after a phrase are given back if it ends in punctuation
FADE_SAMPLES = 120


class KokoroSpeaker(Speaker):
    def __init__(self, network: Network, tokens: Mapping[str, int], file: Path) -> None:
        self._network, self._tokens = network, tokens
        self._styles, self._language = read_styles(file), KokoroFormat().language_of(file)
        self._phonemes = KokoroPhonemes(self._language, tokens)
        self.sample_text = self._language.sample_text

    def speak(self, words: list[str], random: np.random.Generator, variation: float) -> Phrase:
        """The published network draws no noise, so the same words always sound the same."""
        if self._language.is_english:
            words = mark_letters(words)
        gap = gap_after(words[-1])
        gap += MARK_SECONDS if gap else 0
        return speak_in_parts(words, self._phonemes, self._speak_run, MAX_PHONEMES_PER_RUN, gap)

    def _speak_run(self, phonemes: list[str]) -> tuple[Phrase, list[float]]:
        tokens = [self._tokens[phoneme] for phoneme in phonemes]
        pcm, starts = self._network.speak(tokens, self._styles[len(tokens) - 1])
        pcm, dropped = trim(pcm)
        starts = np.clip(starts - EARLY_SECONDS - dropped, 0, len(pcm) / SAMPLE_RATE)
        return Phrase.of(pcm, [], ""), starts.tolist()


def trim(pcm: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns the sound, and the seconds that came before it."""
    levels = np.abs(pcm)
    loud = np.flatnonzero(levels > SOUND_LEVEL * levels.max())
    if not len(loud):
        return pcm, 0
    start = max(int(loud[0] - BEFORE_SECONDS * SAMPLE_RATE), 0)
    sound = pcm[start : int(loud[-1] + AFTER_SECONDS * SAMPLE_RATE)]
    steps = np.arange(len(sound))
    fade = np.minimum(np.minimum(steps, steps[::-1]) / FADE_SAMPLES, 1)  # A bare cut could click.
    return sound * fade, start / SAMPLE_RATE
