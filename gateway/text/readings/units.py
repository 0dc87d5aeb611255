"""Numbers with units, and sizes."""

from functools import partial

from ..languages.language import DOT, NEXT, Language
from ..languages.tables import word_set
from ..rules import END, LETTER, Match, Reading, Rule, any_of, followed, one_of, preceded

# In another case these are other things: MM is a million, and Mo a name.
_EXACT_CASE = word_set("mm ms mi mo ha mp ma mw nm ng cl dl hp px mos sec min cal gal mbps")
_CLEAR_UNIT = one_of("kWh kW kg mg mcg mL ml km cm lbs? oz mph Mbps Gbps GHz MHz mmHg GB")  # with no number
_LENGTH = one_of("""in inch(?:es)? ft feet foot cm mm m px pixels ["']""")


def unit_pattern(language: Language) -> str:
    any_case = [unit for unit in language.units if len(unit) > 1 and unit.lower() not in _EXACT_CASE]
    symbol = rf"(?i:{any_of([*any_case, 'mbps'])})|{any_of(language.units)}"
    return rf"(?>(?:{symbol})(?![\w²³])|h(?=\d\d?m)|m(?=\d\d?s\b))"  # The last two are in 1h30m and 2m10s.


def unit_nouns(language: Language, symbol: str) -> tuple[str, str]:
    """In the wrong case, the first in the table is meant: bytes by "gb", and bits by "mbps"."""
    units = language.units
    return units.get(symbol) or next(units[each] for each in units if each.casefold() == symbol.casefold())


def rules(language: Language) -> list[Rule]:
    amount = rf"(?<!{LETTER}(?<!\d[xXhm]))(?P<amount>{language.number_pattern})"
    unit = rf"(?P<unit>{unit_pattern(language)})(?!'|[.-]{LETTER}{{1,2}}\b|(?<= \w)-{LETTER})"
    return [
        Rule(
            r"\d{1,4}(?=[a-z]\b)", lambda m: language.number(m[0]), after=r"(?:§|straße|str\.|[Ss]ection) ?"
        ),
        Rule(rf"{amount}(?P<gap>[ -])?{unit}{DOT}{NEXT}", partial(_measure, language)),
        Rule(rf"(?<![\w/.-]){_CLEAR_UNIT}{END}(?![-/.]\w)", partial(_lone_unit, language)),
        *_sizes(language),
    ]


def _sizes(language: Language) -> list[Rule]:
    number, by = language.number_pattern, language.words["by"]
    side, no_sum = rf"{number}(?: ?{_LENGTH}\.?)?", r"(?![\d., x×]{0,40}=)"
    return [
        # 8 x 10 cm, and the first sign of 22 x 14 x 9
        Rule(rf"[x×X](?= ?{number} ?(?:{_LENGTH}(?!\w)|[x×X] ?\d{no_sum}))", by, after=rf"{side} ?"),
        Rule(rf"[x×X](?= ?\d{no_sum})", by, after=rf"{side} ?[x×X] ?{side} ?|\ban? \d\d?"),  # a 4x6 photo
        Rule(rf"[x×X](?= ?\d{{3}}{no_sum})", by, after=r"\b\d{3,4} ?"),  # 1920x1080
        # The first number, which would otherwise be taken for the start of a code.
        Rule(
            rf"(?<!\w)[1-9]\d{{0,4}}(?=(?:[xX]\d{{1,5}}){{1,2}}{_LENGTH}?{END})",
            lambda match: language.number(match[0]),
        ),
    ]


def _measure(language: Language, match: Match) -> Reading | None:
    symbol = match["unit"]
    if symbol in ("s", "m") and not match["gap"] and (symbol := _time_or_length(language, match)) is None:
        return None
    nouns = unit_nouns(language, symbol)
    if match["gap"] == "-" or language.describes_noun(match):
        nouns = nouns[0], nouns[0]
    amount, unit = language.counted(match["amount"], nouns)
    return {"amount": amount, "unit": unit + language.stop(match)}


def _time_or_length(language: Language, match: Match) -> str | None:
    """5s may be a plural, and 5m minutes, metres or millions. When unsure, the letter is left as it is."""
    is_time = preceded(match, rf"\b(?i:{language.cues.duration}):? (?:\d+[-–])?")
    if match["unit"] == "s":
        return "s" if is_time or preceded(match, r"\d[hm] ?") or not match["amount"].isdecimal() else None
    if preceded(match, r"\dh ?") or followed(match, r" ?\d\d?s\b"):
        return "min"
    return None if is_time or followed(match, f" {language.cues.counted}") else "m"


def _lone_unit(language: Language, match: Match) -> str:
    is_singular = preceded(match, rf"\b(?:{language.words['per']}|an?|each|one) ")
    return language.units[match[0]][not is_singular]
