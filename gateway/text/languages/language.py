"""What a language must provide for numbers, symbols and abbreviations to be read aloud in it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import ClassVar, NamedTuple

import regex
from babel import UnknownLocaleError
from babel.numbers import get_decimal_symbol
from num2words import num2words

from ..rules import Match, Rule
from . import cldr
from .tables import Forms

NUMBER_END = r"(?![^\W_]|[.,:/]\d)"
DAY = r"(?P<day>0?[1-9]|[12]\d|3[01])"
# Waits for the next piece, if there is one, and calls it `next`.
NEXT = r"(?=(?: (?P<next>[^ ]+))?)"
# An abbreviation's full stop. `Language.stop` says whether it also ends the sentence.
DOT = rf"(?:(?P<dot>\.)(?![.\w]){NEXT})?"
MAX_CARDINAL_DIGITS = 15
_ROMAN = {"I": 1, "V": 5, "X": 10, "L": 50}


def grouped(mark: str, at_least: int = 1) -> str:
    return rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}}){{{at_least},5}}(?!\d)"


class Region(NamedTuple):
    """What differs between the countries of one language."""

    day_first: bool = True
    decimal_mark: str = ","
    dollar: str = "USD"  # the key in `currencies` for a $ sign


class Abbreviations(NamedTuple):
    """A key that ends with a full stop needs it. One in lower case may also start with a capital."""

    titles: Mapping[str, str]  # before a name
    numbered: Mapping[str, str]  # before a number
    leading: Mapping[str, str]  # anywhere, and never at the end of a sentence
    others: Mapping[str, str]


class Cues(NamedTuple):
    """Patterns for the words near a number that show what it is."""

    code: str  # Digits after it are read one by one.
    is_: str  # may join such a label to its code
    numbered: str  # A thing such as an order: a long number right after it is a code.
    phone: str
    password: str
    lettered: str  # A capital after it is no initial: "Plan B."
    date: str  # After it, 3/4 is a date.
    score: str  # After it, 3/4 is three out of four.
    ratio: str  # After it, 1:10 is no time.
    quantity: str  # After it, a long number is a quantity.
    counted: str  # the same, for the word after the number
    portion: str  # Before it, 1/2 is "half a".
    of: frozenset[str]  # Before these, 3/4 is a fraction.
    duration: str  # After it, 30s and 5m are times.


class Language(ABC):
    code: ClassVar[str]
    number_pattern: ClassVar[str] = (
        rf"(?>(?:{grouped(' ')}|{grouped(chr(39))})(?:[.,]\d+)?|{grouped('[.]')}(?:,\d+)?"
        rf"|{grouped(',', 2)}(?:\.\d+)?|{grouped(',')}\.\d+|\d+(?:[.,]\d+)?)"
    )
    words: ClassVar[Mapping[str, str]]  # that the shared rules ask for by their English names
    symbols: ClassVar[Mapping[str, str]]  # in a sentence
    marks: ClassVar[Mapping[str, str]]  # in an address or a password
    scales: ClassVar[Forms]
    small_change: ClassVar[Forms]  # A currency that is not here has its decimals read as a number's.
    usual_signs: ClassVar[str] = "€$"  # With these, a price of only cents needs no currency.
    # These add to CLDR's names, or replace them with what people say.
    unit_symbols: ClassVar[dict[str, str]]  # as in `cldr.UNITS`
    own_units: ClassVar[Forms]
    own_currencies: ClassVar[Forms]
    abbreviations: ClassVar[Abbreviations]
    cues: ClassVar[Cues]
    linking_words: ClassVar[frozenset[str]]  # No sentence ends with one, and no number counts one.
    sentence_starters: ClassVar[frozenset[str]]  # They have a capital only at the start of a sentence.

    def __init__(self, region: Region) -> None:
        self.region = region
        self.months, self.days = cldr.month_names(self.code), cldr.day_names(self.code)
        self.short_months = dict(zip(cldr.month_names(self.code, "abbreviated"), self.months, strict=True))
        self.short_days = dict(zip(cldr.day_names(self.code, "abbreviated"), self.days, strict=True))
        self.units = {**cldr.unit_names(self.code, cldr.UNITS | self.unit_symbols), **self.own_units}
        periods = cldr.unit_names(self.code, {each: each for each in cldr.PERIODS})
        self.periods = [singular for singular, _ in periods.values()]
        self.inches = cldr.unit_names(self.code, {'"': "inch"})['"']
        self.full_currencies = cldr.currency_names(self.code)
        self.currencies = {**self.full_currencies, **self.own_currencies}
        self.zones = cldr.zone_names(self.code)

    @classmethod
    def region_of(cls, territory: str | None) -> Region:
        with suppress(UnknownLocaleError):
            return Region(
                decimal_mark=get_decimal_symbol(f"{cls.code}_{territory}" if territory else cls.code)
            )
        return Region()

    @abstractmethod
    def own_rules(self) -> list[Rule]:
        """Times, days before or after a month's name, and ordinals."""

    def last_rules(self) -> list[Rule]:
        """For what no other rule has taken."""
        return []

    @abstractmethod
    def day_and_month(self, day: int, month: str, before: str) -> str:
        """`before` is the text so far, for a language whose grammar depends on it."""

    @abstractmethod
    def fraction(self, numerator: int, denominator: int, after_whole: bool) -> str: ...

    # Numbers

    def cardinal(self, value: int) -> str:
        return number_words(self.code, value, "cardinal")

    def ordinal(self, value: int) -> str:
        return number_words(self.code, value, "ordinal")

    def year(self, digits: str) -> str:
        return number_words(self.code, int(digits), "year")

    def spell(self, text: str) -> str:
        names = (self.cardinal(int(each)) if each.isdecimal() else self.marks.get(each) for each in text)
        return " ".join(name or each.upper() for name, each in zip(names, text, strict=True))

    def decimals(self, digits: str) -> str:
        return self.spell(digits)

    def phone_group(self, digits: str) -> str:
        return self.spell(digits)

    def split_number(self, text: str) -> tuple[str, str]:
        """The digits before and after the decimal mark. Only forms like 1.500 depend on the region."""
        whole, decimals = text, ""
        if (parts := regex.fullmatch(r"(.*)([.,])(\d+)", text)) and parts[2] not in parts[1]:
            may_be_grouped = len(parts[3]) == 3 and regex.fullmatch(r"[1-9]\d{0,2}", parts[1])
            if parts[2] == self.region.decimal_mark or not may_be_grouped:
                whole, decimals = parts[1], parts[3]
        return regex.sub(r"\D", "", whole), decimals

    def number(self, text: str) -> str:
        whole, decimals = (text, "") if text.isdecimal() else self.split_number(text)
        one_by_one = len(whole) > MAX_CARDINAL_DIGITS or whole[:1] in ("", "0")
        words = self.spell(whole) if one_by_one else self.cardinal(int(whole))
        if not decimals:
            return words
        mark = self.words["point" if text[-len(decimals) - 1] == "." else "comma"]
        return f"{words} {mark} {self.decimals(decimals)}".strip()

    # Numbers with their nouns

    def is_plural(self, whole: int, decimals: str) -> bool:
        return whole != 1 or bool(decimals)

    def agree(self, amount: str, noun: str) -> tuple[str, str]:
        return amount, noun

    def counted(self, amount: str, nouns: tuple[str, str]) -> tuple[str, str]:
        whole, decimals = self.split_number(amount)
        return self.agree(self.number(amount), nouns[self.is_plural(int(whole[:20] or 0), decimals)])

    def describes_noun(self, match: Match) -> bool:
        """Whether a price or a measure stands before a noun in a way that makes it singular."""
        return False

    def cents(self, count: int, nouns: tuple[str, str], after_whole: bool) -> str:
        return self.cardinal(count) if after_whole else " ".join(self.counted(str(count), nouns))

    def before_fraction(self, digits: str) -> str:
        return self.number(digits)

    def fraction_of(self, numerator: int, denominator: int, noun: str) -> str:
        """The words that go before the noun."""
        return self.fraction(numerator, denominator, after_whole=False)

    def date(self, day: int, month: int, year: str | None, before: str = "") -> str:
        words = self.day_and_month(day, self.months[month - 1], before)
        if not year:
            return words
        # A year of two digits that may be a birth's is given no century.
        is_birth = regex.search(r"(?i)\b(?:born|birth|dob|née?|naci|geb)", before[-40:])
        year = f"20{year}" if len(year) == 2 and year <= "35" and not is_birth else year
        return self.words["date and year"].format(words, self.year(year))

    # Full stops

    def starts_sentence(self, word: str) -> bool:
        """For a word with a capital that follows an abbreviation."""
        return word not in self.zones

    def stop(self, match: Match, among_names: bool = False) -> str:
        """The full stop that `DOT` has matched, if it ends the sentence too."""
        if not match.groupdict().get("dot") or match.string[match.end()] not in " \"'":
            return ""
        word = regex.match(r"""["']?(\p{Lu}\p{L}*)""", match["next"] or "")
        if word is None:
            return "" if match["next"] else "."
        return "." * (
            word[1] in self.sentence_starters or (not among_names and self.starts_sentence(word[1]))
        )


def number_words(code: str, value: int, form: str) -> str:
    return (_small_number_words if value < 2100 else _number_words)(code, value, form)


def _number_words(code: str, value: int, form: str) -> str:
    return num2words(value, lang=code, to=form).replace(",", "")


_small_number_words = cache(_number_words)


def clock_fields(match: Match) -> tuple[int, int, int]:
    """The groups `hour`, `minute` and `second`, with 0 for each that is absent."""
    groups = match.groupdict()
    return int(groups["hour"]), int(groups.get("minute") or 0), int(groups.get("second") or 0)


def roman(numeral: str) -> int:
    values = [_ROMAN[letter] for letter in numeral]
    return sum(
        -value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True)
    )
