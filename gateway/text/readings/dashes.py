"""Dashes and slashes between numbers. Their neighbours tell a sign from a range, and a rate from a score."""

from functools import partial

import regex

from ..languages.language import NUMBER_END, Language
from ..rules import END, Match, Rule, any_of, one_of
from .fractions import GLYPHS
from .prices import currency_pattern
from .units import unit_nouns, unit_pattern

_HALF_DAY = r"(?i:[ap]\.?m\.?)"
_TIME = rf"\d(?:[:h]\d\d| ?h| ?{_HALF_DAY}| Uhr)|\bnoon"
_SYSTOLIC = r"(?<![\d/.,])(?:9\d|[12]\d\d)"  # a blood pressure's first number
_SUM = r"[\d.,]{1,20} ?="
# The number after one of these is a name, and starts no range.
_LABEL = one_of("option step plan day tier level week room terminal gate [ée]tape jour paso opción schritt")
_LAST_NUMBER = regex.compile(
    rf"(?r)(?P<label>\b(?i:{_LABEL}) |#|[\w/.,-])?(?P<last>[$€£]?\d[\d.,]{{0,15}})[^\d ]{{0,4}} $"
)


def rules(language: Language) -> list[Rule]:
    suffix = rf"{any_of(language.units)}|{currency_pattern(language)}|{_HALF_DAY}|(?i:kg|gb|mb|ml|mg)"
    measured = rf"""[\d{GLYPHS}](?: ?(?:{suffix}|st|nd|rd|th|er|Uhr)|[kKMBx"+.]|'?s)?"""
    return [*_dashes(language, measured), *_slashes(language, measured)]


def _dashes(language: Language, measured: str) -> list[Rule]:
    to, minus = language.words["to"], language.words["minus"]
    amount = rf"(?:{currency_pattern(language)} ?)?(?:[.']?\d|[{GLYPHS}])"
    price = (
        rf"(?:{currency_pattern(language)}\d|{language.number_pattern}(?: ?[€$£]|(?<=\d[.,]\d\d?)(?! ?\w)))"
    )
    month = any_of([*language.months, *language.short_months])
    date = rf"\b{month}\.? \d\d?(?:st|nd|rd|th)?(?:, \d{{4}})?"
    return [
        Rule(r"[-–](?= ?(?:\d|noon|midnight))", to, after=rf"(?:{_TIME}) ?"),  # 9 AM - 5 PM
        Rule(rf"[-–](?= ?{month}\.? \d)", to, after=rf"{date} ?"),  # Dec 24 - Jan 2
        Rule(rf"−|[-–](?={amount})", minus, after=r"""[ (:=~≈<>×÷*/^,]|[ (]["']|\d[-–]|\b(?:UTC|GMT)"""),
        Rule(rf"[-–](?= {price})", minus, after=rf"(?::|\b{language.cues.is_}) "),  # Balance: - $5
        Rule(
            r"-(?=\d\d?(?![.,]?\d| ?=|[kK]))", ",", after=r"(?<![\d.,])(?!(?:1\d|20)\d\d)\d{3,6}"
        ),  # 221-18 is no range.
        Rule(rf"[-–](?= ?{_SUM})", minus, after=r"\d ?"),  # 10-3=7
        Rule(r"[-–](?=[$€£]\d)", to, after=r"[$€£]\d[^ ]{0,20}(?: \p{L}{3,10})?"),  # $5/mo-$10/mo
        Rule(r"[-–](?=\d)", to, after=r"\b\d{1,4} \p{Ll}{3,10}s"),  # 2 days-3 days
        Rule(rf"[-–~](?=-?{amount})|(?<!\D)—(?=\d)", to, after=measured),  # 5-10, 5%-10%
        Rule(rf"–(?= {amount})", to, after=rf"(?<!(?i:{_LABEL}) ){measured} "),
        Rule(
            rf"-(?= (?P<next>[$€£]?{language.number_pattern})(?P<asks>\?| ?=)?)",
            partial(_spaced_hyphen, language),
            after=rf"{measured} ",
        ),
    ]


def _spaced_hyphen(language: Language, match: Match) -> str | None:
    """Here "3 - 5 days" is a range and "10 - 3?" a sum, but in "Option 1 - 20 minutes" it is only a dash."""
    if match["asks"]:
        return language.words["minus"]
    before = _LAST_NUMBER.search(match.string, endpos=match.start())
    if not before or before["label"] or before["last"][0].isdecimal() != match["next"][0].isdecimal():
        return None
    low, high = (int(language.split_number(text)[0][:20] or 0) for text in (before["last"], match["next"]))
    return language.words["to"] if low < high else None


def _slashes(language: Language, measured: str) -> list[Rule]:
    per, out_of = language.words["per"], language.words["out of"]
    rated = rf"(?:{measured}|\d \p{{L}}\p{{Ll}}{{2,12}}|/\p{{Ll}}{{2,12}})"  # $5, 3 days, mg/kg

    def score(match: Match) -> str:
        """80/20 is a split."""
        part = regex.search(r"(?r)(\d+)(?:[.,]\d)?$", match.string, endpos=match.start())
        return out_of if part and int(part[1]) <= int(match["whole"]) else ","

    def per_unit(match: Match) -> dict[str, str]:
        return {"slash": per, "unit": unit_nouns(language, match["unit"])[0]}

    return [
        Rule(
            rf"(?P<slash>/) ?(?P<unit>{unit_pattern(language)})(?:\.(?= \p{{Ll}}))?", per_unit, rf"{rated} ?"
        ),
        Rule(r"/(?=\p{Lu}?\p{Ll})", per, after=rated),  # $99/night
        Rule(rf"/(?={any_of(language.periods)}{END})", per, after=r"\d[^/]{0,8}"),
        Rule(r"/(?= \p{Ll})", per, after=r"(?:[$€£][\d.,]{1,12}|\d ?€) "),  # $10 / month
        Rule(rf"/(?=\d[\d.]{{0,6}} ?(?i:ml|l|km|g){END})", per, r"\d ?(?i:mg|mcg|g|l|kcal|kwh)"),  # 5 mg/5 mL
        Rule(rf"/(?=(?P<whole>5|10|20|100){NUMBER_END})", score, after=r"(?<![\d/.,])\d{1,3}(?:[.,]\d)?"),
        Rule(r"/(?=\d)", out_of, after=rf"\b(?i:{language.cues.score}):? (?:\w+ ){{0,2}}\d{{1,4}}"),
        Rule(r"/(?=(?:[4-9]\d|1[0-2]\d)(?![.,/]?\d))", language.words["over"], after=_SYSTOLIC),
        Rule(rf"/(?= {_SUM})", language.symbols["÷"], after=r"\d "),
        Rule(r"/(?= )", ",", after=" "),
        Rule(r"/(?=\d{1,4}/\d)", ",", after=r"\d"),  # 100/300/50
        Rule(r"/(?=\d)", ",", after=r"\d/\d{1,4}"),
        Rule("/", language.marks["/"], after=r"[\w%) ]"),
    ]
