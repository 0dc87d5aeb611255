"""Turns texts into the phonemes of one Piper voice."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from piper import PhonemeType, PiperConfig, PiperVoice
from piper.tashkeel import TashkeelDiacritizer

from ..phrase.job import give_way
from ..phrase.phonemizer import Phonemizer, Sentences
from ..phrase.speaker import SAMPLE_TEXT
from .settings import PHONEME_TYPES

Result = TypeVar("Result")


class PiperPhonemes:
    def __init__(self, config: PiperConfig) -> None:
        self._config, self._kind = config, PHONEME_TYPES[config.phoneme_type.value]
        self.sample_text = self._kind.sample_text or SAMPLE_TEXT
        if config.phoneme_type is PhonemeType.TEXT:
            self.sample_text = _sample_in_alphabet(config)
        # Phonemizing needs neither the network nor the tables, so this is small enough to send with a call.
        bare = replace(config, phoneme_id_map={}, speaker_id_map={})
        piper = PiperVoice(cast(Any, None), bare, use_tashkeel=False)
        self._convert: Callable[[list[str]], list[Sentences]] = (
            Phonemizer(piper.phonemize, self.sample_text)
            if self._kind.is_isolated
            else partial(_in_steps, piper.phonemize)
        )
        # Arabic gets its vowels from a network, whose threads would not survive a fork.
        self._add_vowels: Callable[[str], str] | None = None
        if config.phoneme_type is PhonemeType.ESPEAK and config.espeak_voice == "ar":
            self._add_vowels = partial(TashkeelDiacritizer(), taskeen_threshold=piper.taskeen_threshold)

    def __call__(self, texts: list[str]) -> list[list[str]]:
        # Piper would read [[...]] as raw phonemes.
        texts = [text.replace("[", " ").replace("]", " ") for text in texts]
        if self._add_vowels:
            texts = _in_steps(self._add_vowels, texts)
        try:
            return list(map(self._known, self._convert(texts)))
        except ImportError as error:
            raise ValueError(f"its phonemes need {error.name}: pip install '{self._kind.package}'") from error

    def _known(self, sentences: Sentences) -> list[str]:
        known = self._config.phoneme_id_map
        phonemes = [phoneme for sentence in sentences for phoneme in (*sentence, " ")][:-1]
        if self._config.phoneme_type is PhonemeType.TEXT:  # Its alphabet may have no capitals.
            phonemes = [letter if letter in known else letter.lower() for letter in phonemes]
        return [phoneme for phoneme in phonemes if phoneme in known]


def _in_steps(function: Callable[[str], Result], texts: list[str]) -> list[Result]:
    """A network takes a while for each text, so other phrases may have a turn between them."""
    results = []
    for text in texts:
        give_way()
        results.append(function(text))
    return results


def _sample_in_alphabet(config: PiperConfig) -> str:
    """For a voice that reads letters. Those of another script take the place of the sample's own."""
    letters = sorted(each for each in config.phoneme_id_map if each.isalpha())
    if not letters or {"a", "e", "t"} <= set(letters):
        return SAMPLE_TEXT
    return "".join(letters[ord(each) % len(letters)] if each.isalpha() else each for each in SAMPLE_TEXT)
