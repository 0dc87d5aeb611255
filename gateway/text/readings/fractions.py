"""Fractions, on their own or after a whole number, and with their units."""

import unicodedata
from functools import partial

from ..languages.language import DOT, NEXT, NUMBER_END, Language
from ..rules import Match, Reading, Rule, compiled, preceded
from .units import unit_nouns, unit_pattern

GLYPHS = "½⅓⅔¼¾⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
DENOMINATORS = (2, 3, 4, 5, 6, 7, 8, 9, 16, 32, 64)
# 9/10 is more often a score or a date, so these need a unit or an "of".
_DOUBTFUL_DENOMINATORS = (10, 12, 100, 1000)


def rules(language: Language) -> list[Rule]:
    whole = rf"(?P<whole>\d{{1,3}})(?:[ -]|(?=[{GLYPHS}]))"
    part = rf"(?P<part>[{GLYPHS}]|\d{{1,3}}/\d{{1,4}}(?:ths?|nds?)?{NUMBER_END})"
    inches = r'in(?=\.)|"(?<! "[^"]{0,90}")'  # not the end of a quotation
    unit = rf"[ -]?(?P<unit>{unit_pattern(language)}|{inches}){DOT}"
    return [Rule(rf"(?<![\w/.,])(?:{whole})?{part}(?:{unit})?{NEXT}", partial(_fraction, language))]


def is_score(language: Language, match: Match) -> bool:
    return preceded(match, rf"\b(?i:{language.cues.score}):? (?:\w+ ){{0,2}}")


def _fraction(language: Language, match: Match) -> Reading | None:
    written = unicodedata.normalize("NFKC", match["part"]).rstrip("thnds").replace("⁄", "/")
    numerator, denominator = map(int, written.split("/"))
    symbol, word = match["unit"], (match["next"] or "").rstrip(".,;:!?")
    if match["part"] not in GLYPHS:
        is_sure = symbol or word in language.cues.of or match["part"][-1].isalpha()
        is_usual = denominator in DENOMINATORS or (is_sure and denominator in _DOUBTFUL_DENOMINATORS)
        if not (is_usual and numerator < denominator) or written[0] == "0":
            return None
        if not is_sure and (is_score(language, match) or word in (language.words["stars"], "rating")):
            return None

    noun, is_before_noun = "", language.describes_noun(match)
    if symbol:
        nouns = language.inches if symbol in ('"', "in") else unit_nouns(language, symbol)
        noun = nouns[bool(match["whole"]) and not is_before_noun]
    is_thing = compiled(language.cues.portion).fullmatch(word) and word not in language.linking_words
    if not (match["whole"] or is_before_noun) and (noun or (is_thing and denominator <= 4)):
        words = language.fraction_of(numerator, denominator, noun or word)
    else:
        words = language.fraction(numerator, denominator, after_whole=bool(match["whole"]))
    whole = language.before_fraction(match["whole"] or "0")
    return {"whole": whole, "part": words, "unit": noun + language.stop(match)}
