"""English ways of writing lengths, doses and the like, which the shared rules would get wrong."""

from functools import partial

from ...rules import END, Match, Reading, Rule, any_of, one_of, preceded
from ..language import DOT, NEXT, NUMBER_END, Language
from ..tables import forms, table

SIDES = table("W: wide; D: deep; H: high; L: long")
SMALL_COINS = forms("p: penny | pence; c: cent~")
PERIODS = table("d day: a day; wk week: a week; mo month: a month; yr year: a year; hr hour: an hour")
RESULTS = {"+": "positive", "-": "negative"}
_TESTED = r"\b(?:AB|O|Rh|HIV|(?i:blood|type)\b[^.]{0,30}\b[AB])"  # An A+ is also a grade.
_TIMES = {"1": "once", "2": "twice"}
_DOSE = r"\d ?(?i:mg|ml|mcg|tabs?|tablets?|capsules?|puffs?)"
_SIDE = r"""\d(?:"| ?(?:in\.?|cm|mm|ft))"""


def rules(language: Language) -> list[Rule]:
    return [*_lengths(language), *_medicine(language), *_money(language)]


def _lengths(language: Language) -> list[Rule]:
    amount = rf"(?<![\w.,/](?<!\d[xX]))(?P<amount>{language.number_pattern})"
    inches = partial(_measure, language, language.inches)
    # After a space, "in" is a preposition unless a stop or a word of size follows it.
    is_unit = rf"(?=in(?:\. [a-z(]|\.?[,)]| {one_of('wide long tall high deep thick of')}\b| ?[x×] ?\d))"

    def height(match: Match) -> Reading:
        return {"feet": f"{language.number(match['feet'])} foot", "inches": language.number(match["inches"])}

    def trousers(match: Match) -> Reading:
        return {
            "waist": f"{language.number(match['waist'])} W by",
            "leg": f"{language.number(match['leg'])} L",
        }

    def mark(match: Match) -> Reading | None:
        """In `press "1"` the mark closes a quotation."""
        quote = match["unit"][0]
        if preceded(match, rf"[ (]{quote}[^{quote}]{{0,90}}"):
            return None
        return _measure(language, language.units["ft"] if match["unit"] == "'" else language.inches, match)

    return [
        Rule(r"""(?<![\w"'])(?P<feet>\d)' ?(?P<inches>1[01]|\d)(?!\d)(?:"|'')?""", height),
        Rule(rf"{amount}(?:-?| {is_unit})(?P<unit>in){END}(?!-){DOT}", inches),
        Rule(rf"{amount} (?P<unit>in){END}{DOT}", inches, after=r'[\d"] ?[x×] ?|\d ft\.? '),
        Rule(rf"""{amount}(?P<unit>"|''|'(?!\w)){NEXT}""", mark),
        Rule(rf"[WDHL]{END}(?![-'])", lambda match: SIDES[match[0]], after=rf"{_SIDE} ?"),  # 30" W x 12" D
        Rule(r"(?P<waist>\d\d)W ?[x×/] ?(?P<leg>\d\d)L\b", trousers),
        Rule(r"[x×](?= ?\d)", "by", after=rf"{_SIDE} ?[WDHL] "),
    ]


def _medicine(language: Language) -> list[Rule]:
    def how_often(match: Match) -> Reading:
        words = _TIMES.get(match["count"]) or f"{language.number(match['count'])} times"
        return {"count": words, "period": PERIODS.get(match["period"], "")}

    def every(match: Match) -> str:
        return f"every {' to '.join(map(language.number, match.captures('hours')))} hours"

    period = rf" ?/ ?(?P<period>{any_of(PERIODS)}){END}|(?= (?:daily|weekly|a|per)\b)"
    return [
        Rule(rf"(?<![\w.])(?P<count>\d\d?)[xX×](?:{period})", how_often),  # 3x/day
        Rule(rf"[qQ]\.?(?P<hours>\d\d?)(?:-(?P<hours>\d\d?))?\.?[hH](?:rs?)?{END}", every),  # q4-6h
        Rule(rf"(?:BID|bid){END}", "twice a day", after=rf"{_DOSE}(?: PO| po)? "),
        Rule(r"x(?= ?\d\d? (?:day|week))", "for", after=r"\b(?:[BTQ]ID|daily|day) "),
        Rule(r"[+-](?=[.,;)]? )", lambda match: RESULTS[match[0]], after=_TESTED),
        Rule(r"\((?P<sign>[+-])\)", lambda match: f"({RESULTS[match['sign']]})"),
        Rule(rf"(?:PO|po){END}", "by mouth", after=rf"{_DOSE} "),
    ]


def _money(language: Language) -> list[Rule]:
    coin = rf"(?P<unit>p{END}(?!\.m)|c(?=/| (?:per|a|each)\b))"
    return [
        Rule(
            rf"(?<![\w.,/-])(?P<amount>[1-9]\d?(?:\.\d\d?)?){coin}",
            lambda match: _measure(language, SMALL_COINS[match["unit"]], match),
        ),
        Rule(rf"pp{END}", "per person", after=r"[$€£][\d.,]{1,12} ?"),
        Rule(rf"(?<!\d ?)(?:1/2{NUMBER_END}|½)(?= (?:off|price|full|empty|done|an?|the)\b)", "half"),
    ]


def _measure(language: Language, nouns: tuple[str, str], match: Match) -> Reading:
    is_singular = "-" in match[0] or language.describes_noun(match)
    amount, unit = language.counted(match["amount"], (nouns[0], nouns[not is_singular]))
    return {"amount": amount, "unit": unit + language.stop(match)}
