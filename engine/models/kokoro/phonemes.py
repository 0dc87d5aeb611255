"""Turns texts into the symbols that Kokoro was trained on, which differ from espeak-ng's in places."""

import re
from collections.abc import Container
from functools import partial

from ..phrase.phonemizer import Phonemizer
from .espeak import TIE, to_ipa
from .languages import Language

# A diphthong or an affricate is one token. A key's `^` is espeak-ng's tie.
_EVERYWHERE = {"a^ɪ": "I", "a^ʊ": "W", "e^ɪ": "A", "ɔ^ɪ": "Y", "o^ʊ": "O", "ə^ʊ": "Q", "d^ʒ": "ʤ", "t^ʃ": "ʧ"}
_NOT_ENGLISH = _EVERYWHERE | {"d^z": "ʣ", "t^s": "ʦ", "s^s": "S"}
# English has a small set of sounds, and any other becomes the nearest of them.
_ENGLISH = (
    _EVERYWHERE
    | {"e": "A", "o": "ɔ", "ɐ": "ə", "ɚ": "əɹ", "ɚɹ": "əɹ", "ɹɹ": "ɹ", "\u0303": ""}
    | {"r": "ɹ", "x": "k", "ç": "k", "ɬ": "l", "ɾ": "T", "ʔ": "t", "ʲ": ""}
    | {"ə^l": "ᵊl", "ʔn\u0329": "tn", "ʔˌn\u0329": "tn"}
    | {f"{consonant}\u0329": f"ᵊ{consonant}" for consonant in "lmn"}
)
SPELLINGS = {
    "en-US": _ENGLISH | {"ɜːɹ": "ɜɹ", "ɜː": "ɜɹ", "ɪə": "iə", "ː": ""},
    "en-GB": _ENGLISH | {"e^ə": "ɛː", "i^ə": "ɪə", "iə": "ɪə"},
}
# Kokoro learnt the pronoun with a light stress, and swallows it without one. So too for "I'm" and the like.
_BARE_PRONOUN = re.compile(r"(?<![^ ])(?=I[mldv]?(?!\w))")


class KokoroPhonemes:
    def __init__(self, language: Language, known: Container[str]) -> None:
        """Symbols that are not `known` are left out."""
        self._convert = Phonemizer(partial(to_ipa, language.espeak_voice), language.sample_text)
        self._spellings = SPELLINGS.get(language.tag, _NOT_ENGLISH) | {TIE: ""}
        self._longest_first = re.compile("|".join(map(re.escape, sorted(self._spellings, key=len)[::-1])))
        self._known, self._is_english = known, language.is_english

    def __call__(self, texts: list[str]) -> list[list[str]]:
        return [self._respell(" ".join(map("".join, clauses))) for clauses in self._convert(texts)]

    def _respell(self, ipa: str) -> list[str]:
        respelt = self._longest_first.sub(lambda match: self._spellings[match[0]], ipa)
        if self._is_english:
            respelt = _BARE_PRONOUN.sub("ˌ", respelt)
        return [symbol for symbol in respelt if symbol in self._known]
