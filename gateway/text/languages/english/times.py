"""English times of day, days of a month, years and decades."""

from functools import partial

from ...rules import END, Match, Reading, Rule, any_of, followed, one_of, preceded
from ..language import DAY, DOT, NUMBER_END, Language, clock_fields

SUFFIX = "(?i:st|nd|rd|th)"
_CLOCK = r"(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?"
_HALF_DAY = rf"(?P<half>[AaPp])(?:[Mm]{END}|\. ?[Mm]{END}{DOT})"
_BEFORE_YEAR = one_of(
    "in since year until circa from between by through before after during early late mid fiscal"
)
_LATEST_LIKELY_YEAR = 2039  # A later one needs a word such as "in" or "by".


def _month(language: Language) -> str:
    """In lower case, "may" and "march" are verbs more often than months."""
    names = [*language.months, *language.short_months]
    plain = any_of(name for name in names if name not in ("May", "March", "Mar"))
    return rf"(?:(?i:{plain})|May|MAY|Mar(?:ch)?|MAR(?:CH)?|(?<=\b(?:on|by|until|from|of) )(?:may|march))"


def rules(language: Language) -> list[Rule]:
    time, month = partial(_time, language), _month(language)
    hour = r"(?P<hour>0?[1-9]|1[0-2])(?:\.(?P<minute>[0-5]\d))?"
    day = rf"{DAY}{SUFFIX}?{NUMBER_END}(?!%)"
    earlier_day = rf"\d\d?{SUFFIX}?(?: ?[-–] ?| (?:to|and|or|through|&) )"
    day_first = rf"(?<!\d[.,:/])(?:(?P<low>\d\d?){SUFFIX}?[-–])?{DAY}{SUFFIX}?(?: (?P<of>of) |[ -])"
    then_month = rf"(?P<name>{month}){END}(?! \d\d?\b(?!:))"

    def ordinal(match: Match) -> str:
        return language.ordinal(int(match["day"].replace(",", "")))

    return [
        Rule(rf"(?:{_CLOCK}|{hour}) ?{_HALF_DAY}", time),
        Rule(rf"(?<!:){_CLOCK}(?!\d|:\d|,\d{{3}})(?: ?(?:hrs|h){END})?", time),
        Rule(r"(1?\d)a[-–](1?\d)p\b", lambda m: "{} AM to {} PM".format(*map(language.number, m.groups()))),
        Rule(
            r"(?P<hour>[01]\d|2[0-3])(?P<minute>[0-5]\d) ?(?:hrs|hours)\b", time, after=r"\b(?i:at|by|until) "
        ),
        Rule(rf"[AaPp]\.[Mm]{END}{DOT}", lambda match: f"{match[0][0].upper()}M{language.stop(match)}"),
        Rule(day, ordinal, after=rf"(?<!\b[Ii]n )\b{month}\.? "),  # not "in May 20 people left"
        Rule(rf"{day}(?! {language.cues.counted})", ordinal, after=rf"\b{month}\.? {earlier_day}"),
        Rule(day_first + then_month, partial(_day_then_month, language)),  # 5-7 March
        Rule(rf"(?P<day>\d{{1,12}}(?:,\d{{3}}){{0,3}})(?:{SUFFIX}|[ºª]){END}", ordinal),
        Rule(rf"(?:(?P<decade>(?:1\d|20)\d0)|'(?P<decade>[2-9]0))'?s{END}", partial(_decade, language)),
        Rule(rf"(?P<decade>[2-9]0)'?s{END}", partial(_tens, language)),
        Rule(rf"(?P<year>(?:19|20)\d\d)/(?P<end>(?:19|20)?\d\d){NUMBER_END}", partial(_season, language)),
    ]


def last_rules(language: Language) -> list[Rule]:
    date = rf"{_month(language)}\.?(?: \d\d?{SUFFIX}?)?,?"
    surely_after = rf"\b(?:{date}|[Ii]n|[Ss]ince) "
    probably_after = rf"\b(?:(?i:{_BEFORE_YEAR})|1\d{{3}} (?:to|and))[ -]|\b1\d{{3}}[-–]"

    def year(match: Match) -> str | None:
        value = int(match[0])
        is_likely = 1900 <= value <= _LATEST_LIKELY_YEAR
        if preceded(match, surely_after):
            is_year = value >= 1900 or not match["counted"]
        elif match["counted"]:  # "2048 pens", but "your 2024 statements"
            is_year = is_likely and preceded(match, r"\b(?i:your|the|our|their|for) ")
        else:
            is_year = is_likely or preceded(match, probably_after)
        return language.year(match[0]) if is_year else None

    return [Rule(rf"(?:1[1-9]|20)\d\d{NUMBER_END}(?:(?= (?P<counted>{language.cues.counted})))?", year)]


def _season(language: Language, match: Match) -> str | None:
    """2025/26"""
    is_next = (int(match["year"]) + 1) % 100 == int(match["end"]) % 100
    return f"{language.year(match['year'])} to {language.year(match['end'])}" if is_next else None


def _time(language: Language, match: Match) -> Reading:
    hour, minute, second = clock_fields(match)
    words, half = language.cardinal(hour), match.groupdict().get("half")
    if match[0] == "00:00":
        return "midnight"
    if (
        match[0][0] == "0"
        and not (minute or half)
        and preceded(match, r"(?:1[3-9]|2\d):\d\d(?: to | ?[-–] ?)")
    ):
        return f"oh {words} hundred"
    if minute:
        words += f" {'oh ' * (minute < 10)}{language.cardinal(minute)}"
    elif not half and not followed(match, " o'clock"):
        words += " o'clock" if 1 <= hour <= 12 else " hundred"
    if second:
        words += f" and {' '.join(language.counted(str(second), language.units['s']))}"
    return {"hour": words, "half": f"{half.upper()}M{language.stop(match)}"} if half else words


def _day_then_month(language: Language, match: Match) -> Reading:
    article = "" if preceded(match, r"\b[Tt]he ") else "the "
    name = match["name"].title()
    day = f"{language.ordinal(int(match['day']))}{'' if match['of'] else ' of'}"
    return {
        "low": f"{article}{language.ordinal(int(match['low'] or 0))} to",
        "day": f"{'the ' if match['low'] else article}{day}",
        "of": "of",
        "name": language.short_months.get(name, name),
    }


def _decade(language: Language, match: Match) -> str:
    words = language.year(match["decade"])
    return f"{words[:-1]}ies" if words.endswith("y") else f"{words}s"


def _tens(language: Language, match: Match) -> str | None:
    """An age, a decade or a temperature, unless the words before make it seconds."""
    return (
        None if preceded(match, rf"\b(?i:{language.cues.duration}):? |\d[hm] ") else _decade(language, match)
    )
