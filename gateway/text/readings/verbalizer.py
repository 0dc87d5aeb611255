"""Puts a language's own rules and the shared ones in order."""

from functools import cache

from ..languages.language import Language
from ..rewriter import Edit
from ..rules import LETTER, Rule, RuleSet, any_of, compiled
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


class Verbalizer(RuleSet):
    def __init__(self, language: Language) -> None:
        # No rule spans lines: one that ends with 2 makes no date with one that starts "May I".
        starts = rf"{LETTER}+|\d+|\S"
        super().__init__(_rules(language), starts, MAX_STARTS, MAX_HELD_CHARACTERS, spans_gaps=False)
        tens = any_of(language.cardinal(value).split()[-1] for value in range(20, 101, 10))
        self._after_number = compiled(rf"(?<=(?:\d|\b(?i:{tens})) )[\d$€£]")

    def scan(self, text: str, start: int, final: bool) -> tuple[list[Edit], int]:
        edits, undecided = super().scan(text, start, final)
        for edit in edits:
            # Without a pause, 20 and then 5 would be heard as 25.
            if edit.parts and self._after_number.match(text, edit.start):
                at, words = edit.parts[0]
                edit.parts[0] = at, f", {words}"
        return edits, undecided


verbalizer = cache(Verbalizer)


def _rules(language: Language) -> list[Rule]:
    """The surer a rule is of what it sees, the earlier it comes."""
    return [
        *identifiers.passwords(language),
        *symbols.keys(language),
        *addresses.rules(language),
        *dates.whole_dates(language),
        *identifiers.labelled(language),
        *phones.rules(language),
        *dates.not_times(language),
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
