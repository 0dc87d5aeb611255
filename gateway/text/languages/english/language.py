"""The grammar of English numbers."""

from ...rules import Match, Rule, any_of, followed, preceded
from ..language import Language, Region, grouped
from . import capitals, labels, measures, places, tables, times

MONTH_FIRST_REGIONS = (None, "US", "CA", "PH")
_WORD = rf"(?!{any_of(tables.LINKING_WORDS)}\b)[a-z-]{{2,20}}"
_NUMBER_FORMS = (
    r"\d{1,3}(?:,\d\d){0,4}(?:,\d{3}){1,5}(?!\d)(?:\.\d+)?",  # 1,234.5, and India's 1,25,000
    r"[1-9]\d{0,2}(?: 000){1,3}(?!\d)",
    # Europe's forms, where they can be nothing else.
    rf"{grouped('[.]')},\d\d(?!\d)|{grouped('[.]', 2)}|\d+,\d\d(?= ?€)|(?<=€)\d+,\d\d(?!\d)",
    r"\d+(?:\.\d+)?",
    r"(?<![^ ($€£=~<>+–-])\.\d+",
)


class English(Language):
    code = "en"
    number_pattern = f"(?>{'|'.join(_NUMBER_FORMS)})"
    words, symbols, marks = tables.WORDS, tables.SYMBOLS, tables.MARKS
    scales, small_change = tables.SCALES, tables.SMALL_CHANGE
    usual_signs = "$£₹"
    unit_symbols, own_units, own_currencies = tables.UNIT_SYMBOLS, tables.UNITS, tables.CURRENCIES
    abbreviations, cues = tables.ABBREVIATIONS, tables.CUES
    linking_words, sentence_starters = tables.LINKING_WORDS, tables.SENTENCE_STARTERS

    def __init__(self, region: Region) -> None:
        super().__init__(region)
        self.short_months["Sept"] = "September"
        self.short_days |= {"Tues": "Tuesday", "Weds": "Wednesday", "Thur": "Thursday", "Thurs": "Thursday"}
        self.zones.setdefault("BST", "British Summer Time")
        self._go_on = {*self.months, *self.days, *self.short_months, *self.short_days, *places.ADDRESS_WORDS}
        self._go_on |= {name.split()[0] for name in self.zones.values()}

    @classmethod
    def region_of(cls, territory: str | None) -> Region:
        return Region(day_first=territory not in MONTH_FIRST_REGIONS, decimal_mark=".")

    def own_rules(self) -> list[Rule]:
        return [rule for each in (places, times, labels, measures, capitals) for rule in each.rules(self)]

    def last_rules(self) -> list[Rule]:
        return [rule for each in (labels, times, capitals) for rule in each.last_rules(self)]

    def year(self, digits: str) -> str:
        return super().year(digits).replace("oh-", "oh ")

    def day_and_month(self, day: int, month: str, before: str) -> str:
        return (
            f"the {self.ordinal(day)} of {month}" if self.region.day_first else f"{month} {self.ordinal(day)}"
        )

    def fraction(self, numerator: int, denominator: int, after_whole: bool) -> str:
        part = {2: "half", 4: "quarter"}.get(denominator) or self.ordinal(denominator).removeprefix("one ")
        if numerator == 1 and after_whole:
            return f"and {_article(part)} {part}"
        words = (
            f"{self.cardinal(numerator)} {part if numerator == 1 else part.replace('half', 'halve') + 's'}"
        )
        return f"and {words}" if after_whole else words

    def fraction_of(self, numerator: int, denominator: int, noun: str) -> str:
        if (numerator, denominator) == (1, 2):
            return f"half {_article(noun)}"
        return f"{self.fraction(numerator, denominator, after_whole=False)} of {_article(noun)}"

    def cents(self, count: int, nouns: tuple[str, str], after_whole: bool) -> str:
        return "and " * after_whole + super().cents(count, nouns, after_whole=False)

    def describes_noun(self, match: Match) -> bool:
        """As in "a $25 fee" and "your 5 kg bag"."""
        if preceded(match, rf"\b[Aa]n? (?:{_WORD} ){{0,2}}"):
            return followed(match, rf" (?:{_WORD}|\p{{Lu}}\w)")
        is_determined = preceded(match, r"\b(?i:the|your|our|its|their|his|her|my|this|that|each) ")
        return is_determined and followed(match, rf" (?:{_WORD}(?<!s|ed|you|we|it)\b(?!')|\p{{Lu}}\w)")

    def starts_sentence(self, word: str) -> bool:
        return not (word.isupper() or word in self._go_on)


def _article(word: str) -> str:
    return "an" if word.startswith(("a", "e", "i", "o", "hour")) else "a"
