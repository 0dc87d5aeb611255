"""Phone numbers, and other digits in groups that look like them."""

from functools import partial

from ..languages.language import NUMBER_END, Language
from ..rules import END, Match, Reading, Rule
from .identifiers import in_groups


def rules(language: Language) -> list[Rule]:
    international = r"\d{8,15}|\d{1,3}(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d){7,10}\d{0,2}"
    is_amount = rf"{language.number_pattern}(?<=[.,]\d+)(?![ .-]?\d)"
    american = r"\(\d{3}\)[ .-]?\d{3}[ .-]|\d{3}(?P<mark>[ .-])\d{3}(?P=mark)|\d{3} \d{3}-"
    patterns = [
        rf"(?<![\w)])\+(?!{is_amount})(?:{international}){NUMBER_END}",  # +44 20 7946 0958
        rf"(?:1[ .-])?(?:{american})\d{{4}}{END}",  # (415) 555-0132
        rf"\(0\d{{1,4}}\)(?:[ -]?\d){{6,9}}{NUMBER_END}",  # (02) 5550 1234
        rf"(?<!\d[.,:])0(?:\d| 8(?=\d\d))(?:[ .-]?\d){{7,10}}{NUMBER_END}",  # 06 12 34 56 78
        rf"1[38]00 \d{{3}} \d{{3,4}}{NUMBER_END}",
        rf"\d(?:-\d){{2,9}}{NUMBER_END}(?!-)",  # 9-1-1
        r"1-8\d\d(?=-[A-Z]{2})",  # 1-800-FLOWERS
    ]
    read, label = partial(_phone, language), rf"\b(?i:{language.cues.phone})(?: ?:| {language.cues.is_})? "
    any_groups = (
        rf"\d{{2,8}}(?:(?:[ /.-]| [/-] )\d{{2,8}}){{1,5}}{NUMBER_END}(?! ?[%€]| {language.cues.counted})"
    )
    return [
        *(Rule(rf"(?<![$€£]){each}", read) for each in patterns),
        Rule(rf"(?=\d{{3}}|\d\d[ .]){any_groups}", read, label),
    ]


def hyphenated(language: Language) -> list[Rule]:
    """These come after prices and measures, whose ranges have hyphens too."""
    is_range = r"0-\d+0|\b(?:1\d|20)\d\d-(?:1\d|20)\d\d"  # of round numbers, or of years
    patterns = [
        rf"\d{{1,8}}(?:-\d{{2,8}}){{2,5}}{END}(?!-\w)",  # 123-45-6789
        rf"\d{{3,8}}-\d{{4,8}}(?<!{is_range}){END}(?!-\w| {language.cues.counted})",  # 555-0132
    ]
    return [Rule(pattern, partial(_phone, language)) for pattern in patterns]


def _phone(language: Language, match: Match) -> Reading:
    sign = {match.start(): language.symbols["+"]} if match[0].startswith("+") else {}
    return sign | in_groups(language.phone_group, match)
