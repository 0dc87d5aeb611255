"""Numbers that have no unit."""

from functools import partial

from ..languages.language import Language
from ..rules import END, LETTER, Match, Rule, preceded

MAX_UNPARTED_QUANTITY_DIGITS = 9


def rules(language: Language) -> list[Rule]:
    number = language.number_pattern
    no_scale = r"(?<! (?:[48]K|\d{4}K|\d+B|3M)|\b[Aa] (?:5|10)[kK])"  # 4K, a 2700K bulb, 221B, a 5K run
    exponent = r"[-+]\d{1,3}|(?<=\.\d+.)\d{1,3}|(?<=\b\d.)\d\d?"  # 12e45 is more likely a code.
    return [
        Rule(
            rf"(?<!\w)(?P<amount>{number})(?P<scale>[kKMB]|bn){END}{no_scale}",
            lambda match: " ".join(language.counted(match["amount"], language.scales[match["scale"]])),
        ),
        Rule(
            rf"(?<![\w.-])(?P<amount>{number})[eE](?P<power>{exponent}){END}(?!-)",
            partial(_scientific, language),
        ),
        Rule(rf"(?!{number}(?!\.?\d))\d{{1,5}}(?:\.\d{{1,5}}){{2,4}}(?!\d)", partial(_version, language)),
    ]


def last_rules(language: Language) -> list[Rule]:
    counted = rf"(?:(?= (?P<counted>{language.cues.counted}|[=+×÷*])))?"
    return [
        Rule(rf"\d{{5,}}+(?![.,]\d){counted}", partial(_long_number, language)),
        Rule(language.number_pattern, lambda match: language.number(match[0])),
    ]


def power(language: Language, exponent: str) -> str:
    sign = f"{language.words['minus']} " * exponent.startswith("-")
    return f"{language.words['power']} {sign}{language.number(exponent.lstrip('+-'))}"


def _long_number(language: Language, match: Match) -> str:
    """People part a large quantity's thousands, so a run of digits is more often a label."""
    digits, cues = match[0], language.cues
    is_round = digits.endswith("000" if len(digits) > 6 else "00")
    is_cued = match["counted"] or preceded(match, rf"\b(?i:{cues.quantity})(?: {cues.is_})?:? |[=+×÷*] ?| -")
    is_quantity = is_round or (is_cued and len(digits) <= MAX_UNPARTED_QUANTITY_DIGITS)
    is_quantity = is_quantity and not preceded(match, LETTER)
    return language.number(digits) if is_quantity else language.spell(digits)


def _scientific(language: Language, match: Match) -> str:
    times_ten = f"{language.words['times']} {language.cardinal(10)}"
    return f"{language.number(match['amount'])} {times_ten} {power(language, match['power'])}"


def _version(language: Language, match: Match) -> str:
    return f" {language.words['point']} ".join(map(language.number, match[0].split(".")))
