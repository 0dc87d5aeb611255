"""Dates in digits, the short names of months and days, and time zones."""

from functools import partial

from ..languages import cldr
from ..languages.language import DAY, DOT, NUMBER_END, Language
from ..rules import END, Match, Reading, Rule, any_of, followed, preceded
from .fractions import DENOMINATORS, is_score

_DASH = r" ?[-–] ?"
_BEFORE_EXPIRY = r"\b(?i:(?:card|visa)\b[^.]{0,60}\b(?:expir|thr|until)|expiry|expiration|exp\b).{0,16}"
_EARLIEST_EXPIRY = 25  # A card's 08/27 is August 2027.
_TIME = r"\d(?::\d\d| ?(?i:[ap]\.?m\.?|h\d{0,2}|Uhr))|\b(?:noon|midnight)"


def whole_dates(language: Language) -> list[Rule]:
    date, mark = partial(_date, language), r"(?P<mark>[/.-])"
    iso = rf"(?P<year>[12]\d{{3}}){mark}(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)"
    start = rf"(?<![\w./])(?P<first>\d\d?){mark}(?P<second>\d\d?)(?P=mark)"
    months = {
        short.casefold(): number
        for number, short in enumerate(cldr.month_names(language.code, "abbreviated"), 1)
    }
    named = (
        rf"(?<![\w./]){DAY}(?P<mark>[/-])(?P<name>(?i:{any_of(months)}))(?P=mark)(?P<year>\d{{4}}|\d\d){END}"
    )
    return [
        Rule(named, lambda m: language.date(int(m["day"]), months[m["name"].casefold()], m["year"])),
        Rule(rf"{iso}(?:T(?=\d)|{END}(?!-\d\d?\b))", partial(_iso_date, language)),
        Rule(rf"{start}(?P<year>[12]\d{{3}}|(?<=/)\d\d){END}(?![./]\d)", date),
        # 12-03-25 may also be a bank's sort code, and 1.2.25 a version.
        Rule(rf"{start}(?<=\d\d\.|-)(?P<year>\d\d){END}(?![./-]\d)", date, after=_before_date(language)),
    ]


def not_times(language: Language) -> list[Rule]:
    """They come before the language's rule for the time of day."""
    cues = language.cues

    def ratio(match: Match) -> str:
        return f" {language.words['ratio']} ".join(map(language.number, match[0].split(":")))

    def duration(match: Match) -> str:
        hours = language.counted(str(int(match["hours"])), language.units["h"])
        minutes = language.counted(str(int(match["minutes"])), language.units["min"])
        return " ".join(hours + minutes * (match["minutes"] != "00")) + language.stop(match)

    hours = rf"(?P<hours>\d\d?):(?P<minutes>[0-5]\d) ?(?:h|hrs?|Std|{language.units['h'][1]}){END}{DOT}"
    return [
        Rule(r"\d{1,6}(?::\d{1,6}){1,3}(?![.,]?\d)", ratio, rf"\b(?i:{cues.ratio})(?: \w{{2,7}})?:? "),
        Rule(hours, duration, after=rf"\b(?i:{cues.duration})(?: {cues.is_})?:? "),
    ]


def rules(language: Language) -> list[Rule]:
    pair = r"(?<![\w/.])(?P<first>\d\d?)/(?P<second>\d\d?)"
    end = rf"(?P<dash>{_DASH})(?P<end>\d\d?/\d\d?)"
    return [
        Rule(rf"{pair}(?:{end})?{NUMBER_END}(?:(?= (?P<next>at \d|\w+)))?", partial(_short_date, language)),
        Rule(
            rf"(?<![\w/.])(?P<month>0?[1-9]|1[0-2])/(?P<year>(?:19|20)\d\d){NUMBER_END}",
            lambda match: f"{language.months[int(match['month']) - 1]} {language.year(match['year'])}",
        ),
        *_short_names(language),
        Rule(rf"{any_of(language.zones)}{END}", lambda m: language.zones[m[0]], after=rf"(?:{_TIME}) \(?"),
        Rule(rf"Z{END}", language.zones["UTC"], after=r"\d:\d\d(?:\.\d{1,6})?"),
    ]


def _short_names(language: Language) -> list[Rule]:
    """Jan, Sat and Sun are also names and words, so each needs a number or another of its kind beside it."""
    months = {short: name for short, name in language.short_months.items() if short != name}
    month, day = any_of(months), any_of(language.short_days)
    any_month, any_day = any_of([*months, *language.months]), any_of([*language.short_days, *language.days])
    joined = rf"\.?(?:{_DASH}|, |/| (?:{language.words['to']}|{language.symbols['&']}|&|through|thru|or) )"
    month_names, day_names = (
        {short.lower(): name for short, name in names.items()} for names in (months, language.short_days)
    )

    def read_month(match: Match) -> str:
        return month_names[match["name"].casefold()] + language.stop(match, among_names=True)

    def read_day(match: Match) -> str:
        return day_names[match["name"].casefold()] + language.stop(match, among_names=True)

    before_day = rf"\b{any_day}{joined}|\b(?:on|next|this|every|until|by) "
    # Where the names have no capital, many are words too: "vue sur mer. 2 chambres".
    has_capital = language.months[0].istitle()
    first_month = rf"{month}|(?!mar)(?i:{month})" if has_capital else rf"{month}(?!\.? \d\d?\b)"
    number = r"\d" if has_capital else rf"\d\d?(?:[/:h-]| (?:de )?{any_month}{END})"
    after_day = rf"(?<=\w{{3}})\.?:|\.?[,:]? (?:{any_month}\.? )?{number}|{joined}{any_day}{END}"
    return [
        Rule(rf"(?P<name>{first_month})(?=\.? \d|{joined}{any_month}{END}){DOT}", read_month),
        Rule(rf"(?P<name>{month}){END}{DOT}", read_month, rf"\d(?:er|\.)? (?:de )?|\b{any_month}{joined}"),
        Rule(rf"(?P<name>(?i:{day}))(?=\.?{_DASH}(?i:{any_day}){END}){DOT}", read_day),
        Rule(rf"(?P<name>(?i:{day})){END}{DOT}", read_day, after=rf"\b(?i:{any_day})\.?{_DASH}"),
        Rule(
            rf"(?P<name>{day})(?={after_day}){DOT}",
            read_day,
        ),
        Rule(rf"(?P<name>{day}){END}{DOT}", read_day, after=before_day),
        Rule(rf"[-–](?= ?(?i:{any_day}){END})", language.words["to"], after=rf"\b(?i:{any_day})\.? ?"),
        Rule(rf"[-–](?= ?{any_month}{END})", language.words["to"], after=rf"\b{any_month}\.? ?"),
    ]


def _before_date(language: Language) -> str:
    days = any_of([*language.days, *language.short_days])
    return rf"\b(?i:{language.cues.date}|{days})\.?[,:]? \(?"


def _day_and_month(language: Language, first: str, second: str) -> tuple[int, int] | None:
    """In the region's order, unless only the other makes a date."""
    orders = [(int(first), int(second)), (int(second), int(first))]
    for day, month in orders if language.region.day_first else reversed(orders):
        if 1 <= month <= 12 and 1 <= day <= 31:
            return day, month
    return None


def _date(language: Language, match: Match) -> str | None:
    found = _day_and_month(language, match["first"], match["second"])
    return found and language.date(*found, match["year"], match.string[: match.start()])


def _iso_date(language: Language, match: Match) -> str | None:
    day, month = int(match["day"]), int(match["month"])
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    words = language.date(day, month, match["year"], match.string[: match.start()])
    return words + "," * match[0].endswith("T")


def _short_date(language: Language, match: Match) -> Reading | None:
    first, second, to = match["first"], match["second"], language.words["to"]
    if match[0] == "24/7" and not (language.region.day_first and preceded(match, _before_date(language))):
        return f"{language.number(first)} {language.number(second)}"
    may_be_expiry = not match["end"] and int(first) <= 12 and int(second) >= _EARLIEST_EXPIRY
    is_padded_expiry = first[0] == "0" and preceded(match, r"\b(?i:expires|valid thru):? ")
    if may_be_expiry and (language.region.day_first or is_padded_expiry or preceded(match, _BEFORE_EXPIRY)):
        return f"{language.number(first)}, {language.number(second)}"
    start = _day_and_month(language, first, second)
    if not (start and _is_date(language, match)):
        return None
    words = language.date(*start, None, match.string[: match.start()])
    if not match["end"]:
        return words
    end = _day_and_month(language, *match["end"].split("/"))
    return end and {"first": words, "dash": to, "end": language.date(*end, None, f"{to} ")}


def _is_date(language: Language, match: Match) -> bool:
    """Two numbers and a slash may also be a fraction or a score."""
    first, second, word = int(match["first"]), int(match["second"]), match["next"] or ""
    if is_score(language, match) or word in language.units:
        return False
    if "0" in (match["first"][0], match["second"][0]) or word.startswith("at "):
        return True
    is_fraction = first < second and second in DENOMINATORS
    is_thing = word.islower() and word not in language.linking_words
    if is_fraction and (is_thing or word in language.cues.of or followed(match, '"')):
        return False
    after_date = rf"\d/\d\d? (?:{language.words['to']}|{language.symbols['&']}) "
    if match["end"] or preceded(match, rf"{_before_date(language)}|{after_date}"):
        return True
    # Where the day comes first, people pad a date with zeros.
    is_in_order = first <= 12 and not language.region.day_first
    is_out_of = first == second or (first < second and second in (5, 10, 20))
    return is_in_order and not (is_fraction or is_out_of)
