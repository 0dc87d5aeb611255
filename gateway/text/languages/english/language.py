"""English numbers, times, dates and units."""

from types import MappingProxyType

from num2words import num2words

from .language import DAY, END, NUMBER_END, Language, Match, Reading, Rule, any_of, forms

MONTHS = [
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
]
MONTH_OF_NAME = {name: month for month in MONTHS for name in (month, month[:3])} | {"Sept": "September"}
UNITS = """
    %: percent; °C °c: degree~ Celsius; °F °f: degree~ Fahrenheit; °: degree~; ¢: cent~
    km: kilometer~; m: meter~; cm: centimeter~; mm: millimeter~; µm μm: micrometer~; nm: nanometer~
    mi: mile~; yd: yard~; ft: foot | feet; sqft ft²: square foot | square feet
    m² m2: square meter~; km² km2: square kilometer~; m³ m3: cubic meter~
    kg: kilogram~; g: gram~; mg: milligram~; mcg µg μg: microgram~; lb lbs: pound~; oz: ounce~
    L l: liter~; ml mL: milliliter~; cl: centiliter~; gal: gallon~; tsp: teaspoon~; tbsp: tablespoon~
    h hr hrs: hour~; min mins: minute~; s sec secs: second~; ms: millisecond~
    mph: mile~ per hour; km/h kph kmh: kilometer~ per hour; m/s: meter~ per second; mpg: mile~ per gallon
    KB kB: kilobyte~; MB: megabyte~; GB: gigabyte~; TB: terabyte~
    kbps Kbps: kilobit~ per second; Mbps: megabit~ per second; Gbps: gigabit~ per second
    Hz: hertz; kHz: kilohertz; MHz: megahertz; GHz: gigahertz; dB: decibel~; bpm: beat~ per minute
    W: watt~; kW: kilowatt~; MW: megawatt~; kWh: kilowatt hour~; V: volt~; mAh: milliamp hour~
    kcal: kilocalorie~; rpm: revolution~ per minute; psi: pound~ per square inch
"""
CURRENCIES = """
    USD: dollar~; EUR: euro~; GBP: pound~; JPY: yen; INR: rupee~; CHF: Swiss franc~
    CAD: Canadian dollar~; AUD: Australian dollar~
"""
SCALES = """
    k K thousand: thousand; m M million Million: million; B bn billion Billion: billion; T trillion: trillion
"""
PERIODS = {"mo": "month", "yr": "year", "wk": "week", "hr": "hour", "h": "hour", "min": "minute"}
PLACES = "seat|room|apt|apartment|flat|gate|unit|suite|platform"  # 14K is then no thousand
SMALL_CHANGE = {"GBP": ("penny", "pence"), "INR": ("paisa", "paise")}


class English(Language):
    code = "en"
    integer = r"\d{1,3}(?:,\d\d){0,2}(?:,\d{3}){1,4}(?!\d)|[1-9]\d{0,2}(?: 000){1,3}(?!\d)|\d+"
    decimal_marks = "."
    words = MappingProxyType(
        {word: word for word in ("point", "minus", "to", "times", "per", "out of", "number", "about")}
        | {"version point": "point", "star": "star", "hash": "pound"}
    )
    symbols = MappingProxyType(
        {"&": "and", "+": "plus", "=": "equals", "%": "percent", "@": "at", "×": "times", "÷": "divided by"}
        | {"<": "less than", ">": "greater than", "±": "plus or minus", "≈": "about", "§": "section"}
        | dict.fromkeys(["<=", "≤"], "less than or equal to")
        | dict.fromkeys([">=", "≥"], "greater than or equal to")
        | dict.fromkeys(["->", "=>", "→"], "to")
        | {"==": "equals", "≠": "is not", "²": "squared", "³": "cubed", "°": "degrees"}
        | {"°C": "degrees Celsius", "°F": "degrees Fahrenheit"}
    )
    address_marks = MappingProxyType(
        {"@": "at", ".": "dot", "-": "dash", "_": "underscore", "+": "plus", "/": "slash", ":": "colon"}
    )
    units, currencies, scales = forms(UNITS), forms(CURRENCIES), forms(SCALES)
    code_labels = (
        r"code|pin|zip|otp|passcode|id|reference|ref\.?|confirmation|locator|extension|ext\.?"
        r"|ending(?: in| with)?|(?:account|booking|card|case|confirmation|flight|order|phone|policy"
        r"|reference|ticket|tracking) number|last (?:four|4|six|6) digits"
    )
    date_labels = "on|until|due|(?:mon|tues|wednes|thurs|fri|satur|sun)day,?"

    def own_rules(self) -> list[Rule]:
        month, short_month = any_of(MONTH_OF_NAME), any_of(MONTH_OF_NAME.keys() - MONTHS)
        suffix = "(?i:st|nd|rd|th)"
        # In "9 a.m. Then" the last point also ends the sentence, so it stays.
        half = rf"(?P<half>[AaPp])\.?[Mm]{END}(?:(?<=\..)\.(?= [a-z\d]|[,;?!)–-]))?"
        clock = r"(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?"
        before_day = rf"\b{month}\.? (?:\d\d?{suffix}?[-–])?"
        year_words = "(?i:in|since|year|until|circa|from|between)"
        before_year = rf"\b(?:{month}\.?(?: \d\d?{suffix}?)?,?|{year_words}|1\d{{3}} (?:to|and)) "
        before_decade = (
            r"(?:\b(?i:the|early|mid|late|my|your|his|her|their|upper|high|low|lower)|0s (?:and|or|to))[ -]"
        )
        return [
            Rule(rf"(?:{clock}|(?P<hour>0?[1-9]|1[0-2])(?:\.(?P<minute>[0-5]\d))?) ?{half}", self._time),
            Rule(rf"(?<!:){clock}(?!\d)", self._time),
            Rule(rf"(?P<name>{short_month})\.?(?= \d)", lambda match: MONTH_OF_NAME[match["name"]]),
            Rule(rf"{DAY}{suffix}?{NUMBER_END}(?!%)", lambda match: _ordinal(match["day"]), before_day),
            Rule(rf"(?<!\d[.,:]){DAY}{suffix}? (?:(?P<of>of) )?(?P<name>{month}){END}", self._day_then_month),
            Rule(
                rf"(?P<count>\d{{1,12}}(?:,\d{{3}}){{0,3}}){suffix}{END}",
                lambda match: _ordinal(match["count"]),
            ),
            Rule(rf"(?:(?P<decade>(?:1\d|20)\d0)|'(?P<decade>[2-9]0))'?s{END}", self._decade),
            Rule(rf"(?P<decade>[2-9]0)'?s{END}", self._decade, before_decade),
            Rule(rf"1[1-9]\d\d{NUMBER_END}(?!%)", lambda match: _year(int(match[0])), before_year),
            Rule(
                rf"\d{{1,4}}(?=[A-Z]{END})",
                lambda match: self.number(match[0]),
                after=rf"\b(?i:{PLACES})\.? ",
            ),
            Rule(
                rf"(?P<count>\d\d?)m{END}",
                lambda m: " ".join(self.counted(m["count"], self.units["min"])),
                after=r"\dh ?",
            ),
            Rule(
                rf"(?:[2-9]11|999|112){NUMBER_END}",
                lambda match: self.digits(match[0]),
                after=r"\b(?i:call|dial) ",
            ),
            Rule(
                rf"\d{{5,12}}(?<!000){NUMBER_END}",
                lambda match: self.digits(match[0]),
                after=r"\b(?:[Oo]rder|[A-Z]{2}) ",
            ),
            Rule(
                rf"/(?P<period>{any_of(PERIODS)}){END}",
                lambda match: f"per {PERIODS[match['period']]}",
                after=r"\d[kK€]?",
            ),
            Rule(rf"/(?=[4-9]\d{NUMBER_END})", "over", after=r"\b1\d\d"),
            Rule(rf"24/7{END}", "twenty-four seven"),
            Rule(r"No\.(?= ?\d)", "number", after=r"\w "),
            Rule(r"""(?P<feet>\d)'(?P<inches>1[01]|\d)(?!\d)"?""", self._height),
            Rule(r":(?=\d)", "to", after=r"\d"),
        ]

    def bare_number(self, text: str) -> str:
        is_year = len(text) == 4 and text.isdecimal() and 1900 <= int(text) < 2100
        return _year(int(text)) if is_year else super().bare_number(text)

    def date(self, day: int, month: int, year: int | None) -> str:
        name, nth = MONTHS[month - 1], _ordinal(str(day))
        words = f"the {nth} of {name}" if self.day_first else f"{name} {nth}"
        return f"{words}, {_year(year)}" if year else words

    def fraction(self, numerator: int, denominator: int, after_whole: bool) -> str:
        part = {2: "half", 4: "quarter"}.get(denominator) or _ordinal(str(denominator))
        if numerator == 1 and after_whole:
            return f"and {'an' if part == 'eighth' else 'a'} {part}"
        words = f"{self.cardinal(numerator)} {part}{'s' * (numerator > 1)}"
        return f"and {words}" if after_whole else words

    def cents(self, count: int, currency: str, after_whole: bool) -> str:
        words = f"{self.cardinal(count)} {SMALL_CHANGE.get(currency, ('cent', 'cents'))[count > 1]}"
        return f"and {words}" if after_whole else words

    def is_plural(self, whole: int, decimals: str) -> bool:
        return whole != 1 or bool(decimals)

    def _time(self, match: Match) -> Reading:
        hour, minute, second = (int(match[name] or 0) for name in ("hour", "minute", "second"))
        words, half = self.cardinal(hour), match.groupdict().get("half")
        if minute:
            words += f" {'oh ' * (minute < 10)}{self.cardinal(minute)}"
        elif not half:
            words += " o'clock" if 1 <= hour <= 12 else " hundred"
        if second:
            words += f" and {self.cardinal(second)} second{'s' * (second > 1)}"
        return {"hour": words, "half": f"{half.upper()}M"} if half else words

    def _day_then_month(self, match: Match) -> Reading:
        has_article = match.string.endswith(("the ", "The "), 0, match.start())
        day = f"{'' if has_article else 'the '}{_ordinal(match['day'])}{'' if match['of'] else ' of'}"
        return {"day": day, "of": "of", "name": MONTH_OF_NAME[match["name"]]}

    def _decade(self, match: Match) -> Reading:
        words = _year(int(match["decade"]))
        return f"{words[:-1]}ies" if words.endswith("y") else f"{words}s"

    def _height(self, match: Match) -> Reading:
        return f"{self.number(match['feet'])} foot {self.number(match['inches'])}"


def _ordinal(digits: str) -> str:
    return num2words(int(digits.replace(",", "")), to="ordinal").replace(",", "")


def _year(year: int) -> str:
    return num2words(year, to="year").replace(",", "")
