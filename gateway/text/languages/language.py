"""What a language must provide for numbers and symbols to be read aloud in it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar, NamedTuple

import regex
from num2words import num2words

Match = regex.Match[str]
# Words for the whole match, or for parts of it, each named by a group or by a position.
Reading = str | Mapping[str, str] | Mapping[int, str]
Forms = Mapping[str, tuple[str, str]]  # symbol -> singular, plural

END = r"(?![^\W_])"
NUMBER_END = r"(?![^\W_]|[.,:/]\d)"
DAY = r"(?P<day>0?[1-9]|[12]\d|3[01])"
MAX_CARDINAL_DIGITS = 15


class Rule(NamedTuple):
    pattern: str
    read: Callable[[Match], Reading] | str
    # What must come just before. `regex` can report a long lookbehind as a partial match, so it stands apart.
    after: str = ""


def any_of(words: Iterable[str]) -> str:
    """The longest first, so that "km/h" is not taken for "km"."""
    return f"(?:{'|'.join(regex.escape(word) for word in sorted(words, key=len, reverse=True))})"


def forms(table: str) -> Forms:
    """Reads entries of `SYMBOL SYMBOL: singular | plural`, or with a ~ for each s of the plural."""
    found: dict[str, tuple[str, str]] = {}
    for entry in regex.split(r"[;\n]", table.strip()):
        symbols, _, words = entry.partition(":")
        singular, _, plural = words.partition("|")
        pair = singular.replace("~", "").strip(), (plural or singular).replace("~", "s").strip()
        found |= dict.fromkeys(symbols.split(), pair)
    return found


class Language(ABC):
    code: ClassVar[str]
    integer: ClassVar[str]  # a pattern, with the language's thousands separators
    decimal_marks: ClassVar[str]
    code_labels: ClassVar[str]  # a pattern for words after which digits are read one by one
    date_labels: ClassVar[str]  # a pattern for words after which 3/4 is a date
    words: ClassVar[Mapping[str, str]]
    symbols: ClassVar[Mapping[str, str]]
    address_marks: ClassVar[Mapping[str, str]]
    units: ClassVar[Forms]
    currencies: ClassVar[Forms]
    scales: ClassVar[Forms]

    def __init__(self, day_first: bool) -> None:
        self.day_first = day_first

    @abstractmethod
    def own_rules(self) -> list[Rule]:
        """Times, dates with a month's name, and ordinals."""

    @abstractmethod
    def date(self, day: int, month: int, year: int | None) -> str: ...

    @abstractmethod
    def fraction(self, numerator: int, denominator: int, after_whole: bool) -> str: ...

    @abstractmethod
    def cents(self, count: int, currency: str, after_whole: bool) -> str: ...

    @abstractmethod
    def is_plural(self, whole: int, decimals: str) -> bool: ...

    def cardinal(self, value: int) -> str:
        return num2words(value, lang=self.code).replace(",", "")

    def digits(self, text: str) -> str:
        return " ".join(self.cardinal(int(char)) if char.isdecimal() else char for char in text)

    def decimals(self, text: str) -> str:
        return self.digits(text)

    def phone_group(self, group: str) -> str:
        return self.digits(group)

    def agree(self, amount: str, noun: str) -> tuple[str, str]:
        return amount, noun

    def split_number(self, text: str) -> tuple[str, str]:
        """The digits before and after the decimal mark."""
        match = regex.fullmatch(rf"({self.integer})?(?:[{self.decimal_marks}](\d+))?", text)
        assert match is not None
        return regex.sub(r"\D", "", match[1] or ""), match[2] or ""

    def number(self, text: str) -> str:
        whole, decimals = self.split_number(text)
        one_by_one = len(whole) > MAX_CARDINAL_DIGITS or whole[:1] in ("", "0")
        words = self.digits(whole) if one_by_one else self.cardinal(int(whole))
        return f"{words} {self.words['point']} {self.decimals(decimals)}".strip() if decimals else words

    def bare_number(self, text: str) -> str:
        # Nobody writes a seven-digit quantity without separators, unless it is round.
        is_label = len(text) >= 7 and text.isdecimal() and not text.endswith("000")
        return self.digits(text) if is_label else self.number(text)

    def counted(self, amount: str, nouns: tuple[str, str]) -> tuple[str, str]:
        whole, decimals = self.split_number(amount)
        return self.agree(self.number(amount), nouns[self.is_plural(int(whole[:20] or 0), decimals)])
