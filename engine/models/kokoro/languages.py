"""The languages that Kokoro speaks here, and how a voice's name tells its language."""

import re
from typing import NamedTuple


class Language(NamedTuple):
    tag: str
    espeak_voice: str
    sample_text: str  # A voice's loudness is measured on it. It is short, because the first caller waits.

    @property
    def is_english(self) -> bool:
        return self.tag.startswith("en-")


# By the letter that starts a voice's name.
LANGUAGES = {
    "a": Language("en-US", "en-us", "Your order is on its way and should be with you by five."),
    "b": Language("en-GB", "en", "Your order is on its way and should be with you by five."),
    "e": Language("es", "es", "Su pedido ya está en camino y llegará antes de las cinco."),
    "f": Language("fr-FR", "fr", "Votre commande est en route et arrivera avant cinq heures."),
    "h": Language("hi", "hi", "आपका सामान रास्ते में है और शाम तक पहुँच जाएगा।"),
    "i": Language("it", "it", "Il suo ordine è in viaggio e arriverà entro le cinque."),
    "p": Language("pt-BR", "pt-br", "Seu pedido está a caminho e deve chegar até as cinco."),
}
# Kokoro learnt these from other phonemes than espeak-ng's.
UNSUPPORTED = {"j": "Japanese", "z": "Chinese"}
SEXES = {"f": "female", "m": "male"}
_NAME = re.compile(r"([a-z])([fm])_")


def name_letters(path: str) -> tuple[str, str]:
    """The letters for the language and the sex in a name such as `bf_emma`. Other names have none."""
    match = _NAME.match(path.rpartition("/")[2])
    return (match[1], match[2]) if match else ("", "")


def language_by_name(path: str) -> Language:
    return LANGUAGES.get(name_letters(path)[0], LANGUAGES["a"])


def language_for(tag: str) -> Language | None:
    """A region that Kokoro does not know gets the accent that it has for the language."""
    same = [each for each in LANGUAGES.values() if each.tag.partition("-")[0] == tag.partition("-")[0]]
    return max(same, key=lambda each: each.tag == tag, default=None)


def not_spoken(language: str) -> str:
    tags = ", ".join(each.tag for each in LANGUAGES.values())
    return f"its language, {language}, is not supported: voxtick has Kokoro speak only {tags}"
