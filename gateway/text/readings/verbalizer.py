"""Puts a language's own rules and the shared ones in order."""

from functools import cache

from ..languages.language import Language
from ..rules import LETTER, RuleSet
from . import (
    abbreviations,
    addresses,
    dashes,
    dates,
    fractions,
    identifiers,
    numbers,
    phones,
    prices,
    symbols,
    units,
)

MAX_HELD_CHARACTERS = 300
MAX_STARTS = 200


@cache
def verbalizer(language: Language) -> RuleSet:
    """The surer a rule is of what it sees, the earlier it comes."""
    rules = [
        *identifiers.passwords(language),
        *addresses.rules(language),
        *dates.whole_dates(language),
        *identifiers.labelled(language),
        *phones.rules(language),
        *language.own_rules(),
        *dates.rules(language),
        *prices.rules(language),
        *fractions.rules(language),
        *units.rules(language),
        *numbers.rules(language),
        *phones.hyphenated(language),
        *identifiers.unlabelled(language),
        *abbreviations.rules(language),
        *language.last_rules(),
        *numbers.last_rules(language),
        *dashes.rules(language),
        *symbols.rules(language),
    ]
    # No rule spans lines: one that ends with 2 makes no date with one that starts "May I".
    return RuleSet(rules, rf"{LETTER}+|\d+|\S", MAX_STARTS, MAX_HELD_CHARACTERS, spans_gaps=False)
