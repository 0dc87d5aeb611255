"""The languages that have rules, and how a client's tag chooses one."""

from functools import cache, lru_cache

from babel import Locale, parse_locale

from ....common.errors import RequestError
from ....voices.traits import language_tag
from .english.language import English
from .french import French
from .german import German
from .language import Language, Region
from .spanish import Spanish

LANGUAGES: dict[str, type[Language]] = {each.code: each for each in (English, French, German, Spanish)}
# Lines are laid out alike in every language, and for text in none.
LINKING_WORDS = frozenset[str]().union(*(each.linking_words for each in LANGUAGES.values()))
SENTENCE_STARTERS = frozenset[str]().union(*(each.sentence_starters for each in LANGUAGES.values()))


def language_of(tag: str | None) -> Language | None:
    """`None` for no language, and for one that has no rules."""
    if not tag:
        return None
    if (usual := language_tag(_codes_by_name().get(tag.lower(), tag))) is None:
        raise RequestError(
            f"{tag[:40]!r} is not a language: give a tag such as en or es-MX, or an empty one for none"
        )
    return _language_of(usual)


@lru_cache(256)
def _language_of(tag: str) -> Language | None:
    code, territory, *_ = parse_locale(tag, sep="-")
    return _language(kind, kind.region_of(territory)) if (kind := LANGUAGES.get(code)) else None


def common_languages() -> list[Language]:
    """A language's regions share its patterns, so these stand for all."""
    return [_language(kind, kind.region_of(None)) for kind in LANGUAGES.values()]


@cache
def _language(kind: type[Language], region: Region) -> Language:
    return kind(region)


@cache
def _codes_by_name() -> dict[str, str]:
    """Some clients send "English"."""
    return {name.lower(): code for code, name in Locale("en").languages.items() if len(name) > 3}
