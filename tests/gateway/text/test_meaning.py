"""Generated amounts, dates and identifiers are read back from the spoken words, by a listener of our own."""

import datetime
import random
import re
import string
from decimal import Decimal

import pytest
from support.reading import read, spoken

CASES = 200
# For each language: 0 to 19, the tens from 20, and other parts of numbers.
NUMBER_WORDS = {
    "en": (
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
        "sixteen seventeen eighteen nineteen",
        "twenty thirty forty fifty sixty seventy eighty ninety",
        {"hundred": 100, "thousand": 1000, "million": 10**6, "and": 0, "oh": 0},
    ),
    "fr": (
        "zéro un deux trois quatre cinq six sept huit neuf dix onze douze treize quatorze quinze seize",
        "vingt trente quarante cinquante soixante",
        {"quatre-vingt": 80, "cent": 100, "mille": 1000, "million": 10**6, "une": 1, "et": 0, "s": 0},
    ),
    "es": (
        "cero uno dos tres cuatro cinco seis siete ocho nueve diez once doce trece catorce quince",
        "veinte treinta cuarenta cincuenta sesenta setenta ochenta noventa",
        {"dieci": 10, "veinti": 20, "un": 1, "ún": 1, "dós": 2, "trés": 3, "séis": 6, "y": 0}
        | {"cien": 100, "ciento": 100, "cientos": 100, "quinientos": 500, "sete": 7, "nove": 9}
        | {"mil": 1000, "millón": 10**6, "millones": 10**6},
    ),
    "de": (
        "null eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf",
        "zwanzig dreißig vierzig fünfzig sechzig siebzig achtzig neunzig",
        {"ein": 1, "eine": 1, "sechzehn": 16, "siebzehn": 17, "und": 0, "hundert": 100, "tausend": 1000}
        | {"million": 10**6, "millionen": 10**6},
    ),
}
DIGITS = NUMBER_WORDS["en"][0].split()[:10]
ORDINALS = {"first": "one", "second": "two", "third": "three", "fifth": "five", "eighth": "eight"}
ORDINALS |= {"ninth": "nine", "twelfth": "twelve", "twentieth": "twenty", "thirtieth": "thirty"}
SYMBOLS = {"underscore": "_", "star": "*", "hash": "#", "at": "@", "percent": "%", "ampersand": "&"}


def value_of(words, language="en"):
    small, tens, values = NUMBER_WORDS[language]
    values = values | dict(zip(small.split(), range(20), strict=False))
    values |= dict(zip(tens.split(), range(20, 100, 10), strict=False))
    part = "|".join(sorted(values, key=len, reverse=True))
    assert not re.sub(rf"{part}|[ -]", "", words), words
    total = current = 0
    for value in map(values.get, re.findall(part, words)):
        if value >= 1000:
            total, current = total + max(current, 1) * value, 0
        else:
            current = max(current, 1) * 100 if value == 100 else current + value
    return total + current


def heard(frame, text, language="en"):
    """What is said in place of the frame's {}, in lower case."""
    before, after = (re.findall(r"[^\W\d]+", side.lower()) for side in frame.replace("*", "").split("{}"))
    words = re.findall(r"[\w'-]+", spoken(read([frame.format(text)], language)).lower())
    assert (words[: len(before)], words[len(words) - len(after) :]) == (before, after), (frame, text, words)
    return " ".join(words[len(before) : len(words) - len(after)])


def some_whole(chance):
    return chance.choice([chance.randrange(10 ** chance.randint(1, 8)), chance.randint(1890, 2110), 1, 911])


FRAMES = [
    "It is {}.",
    "Total: **{}**",
    "We saw it ({}) today",
    "- {}\n- Next",
    "| Fee | {} |",
    '"{}", he said',
]


def test_prices():
    chance = random.Random(1)
    for _ in range(CASES):
        whole, cents, minus = (
            some_whole(chance),
            chance.choice([None, chance.randrange(100)]),
            chance.random() < 0.4,
        )
        number = format(whole, chance.choice([",", ""])) + ("" if cents is None else f".{cents:02}")
        form, unit = chance.choice(
            [
                *[(form, "dollar") for form in ("{s}${n}", "${s}{n}", "{s}{n} USD", "USD {s}{n}", "{s}{n}$")],
                *[("{s}€{n}", "euro"), ("{s}{n} €", "euro"), ("{s}£{n}", "pound")],
            ]
        )
        text = form.format(s=chance.choice("-−–") * minus, n=number)
        words = heard(chance.choice(FRAMES), text)
        parts = re.fullmatch(
            rf"(minus )?(?:(.+?) {unit}s?)?(?: and )?(?:(.+) (?:cents?|penny|pence))?", words
        )
        assert parts, (text, words)
        assert (bool(parts[1]), value_of(parts[2] or ""), value_of(parts[3] or "")) == (
            minus,
            whole,
            cents or 0,
        )


def test_measures():
    chance = random.Random(2)
    units = {"mg": "milligram", "mcg": "microgram", "mL": "milliliter", "%": "percent", "kg": "kilogram"}
    units |= {"°C": "degrees? celsius", "GB": "gigabyte", "lbs": "pound", "km": "kilometer"}
    for _ in range(CASES):
        whole, places, sign = some_whole(chance), chance.randint(0, 4), chance.choice(["", "", "-"])
        decimals = "".join(chance.choices(string.digits, k=places))
        symbol = chance.choice(list(units))
        number = format(whole, chance.choice([",", ""])) + f".{decimals}" * bool(decimals)
        text = f"{sign}{number}{chance.choice(['', ' '])}{symbol}"
        words = heard(chance.choice(FRAMES), text)
        parts = re.fullmatch(rf"(minus )?(.+?)(?: point (.+))? {units[symbol]}s?", words)
        assert parts, (text, words)
        after_point = "".join(str(DIGITS.index(word)) for word in (parts[3] or "").split())
        assert (bool(parts[1]), value_of(parts[2]), after_point) == (bool(sign), whole, decimals), text


def test_ranges_of_prices():
    chance = random.Random(3)
    for _ in range(CASES):
        ends = sorted(Decimal(chance.randrange(1, 3000) * chance.choice([1, 100]) + 100) / 100 for _ in "ab")
        text = chance.choice(["${:,.2f}-${:,.2f}", "${:.2f}–{:.2f}", "${:,.2f} to ${:,.2f}"]).format(*ends)
        sums = [
            re.fullmatch(r"(.+?)(?: dollars?(?: and (.+) cents?)?)?", end)
            for end in heard(chance.choice(FRAMES), text).split(" to ")
        ]
        assert [value_of(each[1]) + Decimal(value_of(each[2] or "")) / 100 for each in sums] == ends, text


@pytest.mark.parametrize(
    ("language", "thousands", "pattern"),
    [
        ("fr", "\u202f", r"(moins )?(.+?) (?:d')?euros?(?: (.+))?"),
        ("es", ".", r"(menos )?(.+?) (?:de )?euros?(?: con (.+) céntimos?)?"),
        ("de", ".", r"(minus )?(.+?) euro(?: (.+))?"),
    ],
)
def test_prices_with_a_decimal_comma(language, thousands, pattern):
    chance = random.Random(4)
    for _ in range(CASES):
        whole, cents, sign = max(some_whole(chance), 1), chance.randrange(100), chance.choice(["", "-"])
        number = f"{whole:,}".replace(",", chance.choice([thousands, ""])) + f",{cents:02}" * bool(cents)
        words = heard("Total: {}.", text := f"{sign}{number}{chance.choice([' €', '€', ' EUR'])}", language)
        parts = re.fullmatch(pattern, words)
        assert parts, (text, words)
        sums = [value_of(part or "", language) for part in (parts[2], parts[3])]
        assert (bool(parts[1]), *sums) == (bool(sign), whole, cents), text


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        (
            "en-US",
            ["{0:%m/%d/%Y}", "{0.month}/{0.day}/{0.year}", "{0:%b}. {0.day}, {0.year}", "{0:%m-%d-%Y}"],
        ),
        ("en-GB", ["{0:%d/%m/%Y}", "{0:%d.%m.%Y}", "{0.day} {0:%B %Y}", "{0:%d-%b-%Y}", "{0:%Y-%m-%d}"]),
    ],
)
def test_dates(language, forms):
    chance = random.Random(5)
    for _ in range(CASES):
        date = datetime.date(1901, 1, 1) + datetime.timedelta(chance.randrange(198 * 365))
        words = heard(chance.choice(FRAMES), text := chance.choice(forms).format(date), language)
        month = f"{date:%B}".lower()
        parts = re.fullmatch(rf"(?:{month} (\S+)|the (\S+) of {month}) (\S+) (.+)", words)
        assert parts, (text, words)
        day = re.sub(
            r"\w+(?:st|nd|rd|th)$", lambda word: ORDINALS.get(word[0], word[0][:-2]), parts[1] or parts[2]
        )
        in_pairs = 100 * value_of(parts[3]) + value_of(parts[4])
        year = value_of(f"{parts[3]} {parts[4]}") if "thousand" in words else in_pairs
        assert (value_of(day), year) == (date.day, date.year), text


def characters(words):
    names = SYMBOLS | {word: str(digit) for digit, word in enumerate(DIGITS)}
    return "".join(names.get(word, word.upper() if len(word) == 1 else f"<{word}>") for word in words.split())


def test_identifiers():
    chance = random.Random(6)
    frames = [
        "Your account number is {}.",
        "Reference: **{}**",
        "The confirmation code for your trip is {}, thanks",
    ]
    for _ in range(CASES * 2):
        alphabet = chance.choice([string.digits, string.digits * 2 + string.ascii_uppercase])
        groups = [
            "".join(
                chance.sample(
                    [*chance.choices(alphabet, k=chance.randint(2, 7)), str(chance.randrange(10))], k=3
                )
            )
            + chance.choice(string.digits)
            + "".join(chance.choices(alphabet, k=chance.randint(0, 4)))
            for _ in range(chance.randint(1, 4))
        ]
        text = chance.choice(" -").join(groups)
        assert characters(heard(chance.choice(frames), text)) == "".join(groups), text


def test_identifiers_with_no_label():
    chance = random.Random(7)
    for _ in range(CASES):
        form = chance.choice(
            ["AA999999", "9A9A99", "AAA-9999-99999", "(999) 999-9999", "999-99-9999", "A9AA9A"]
        )
        text = "".join(
            chance.choice({"A": string.ascii_uppercase, "9": string.digits}.get(c, c)) for c in form
        )
        assert characters(heard(chance.choice(FRAMES), text)) == re.sub(r"\W", "", text), text


def test_passwords():
    chance = random.Random(8)
    alphabet = string.ascii_letters + string.digits * 2 + "".join(SYMBOLS.values()) * 2
    for _ in range(CASES):
        inside = "".join(chance.choices(alphabet, k=chance.randint(3, 12)))
        text = f"{chance.choice(string.ascii_letters)}{inside}{chance.randrange(10)}"
        frame = chance.choice(["Your password is {}.", "Password: `{}`", "The new password is **{}** now"])
        assert characters(heard(frame, text)) == text.upper(), text


def test_two_numbers_in_a_row_have_a_pause_between_them():
    chance = random.Random(9)
    for _ in range(CASES):
        first, second = chance.randrange(20, 100, 10), chance.randint(1, 9)
        between = chance.choice(
            [" {}", "\n{}", " ({})", " [{} left]", ": {}", " | {}", " **{}**", " 🙂 {}", "<br>{}"]
        )
        words = spoken(read([f"Got {first}{between.format(second)}"], "en"))
        assert re.search(rf"ty ?[,.] {DIGITS[second]}", words), (between, words)
