"""Sums of money, with the currency before or after them."""

from functools import partial

from ..languages.cldr import CURRENCY_SIGNS
from ..languages.language import Language
from ..rules import END, LETTER, Match, Reading, Rule, any_of, preceded


def currency_pattern(language: Language) -> str:
    return any_of({*CURRENCY_SIGNS, *language.currencies})


def rules(language: Language) -> list[Rule]:
    number, currency, scale = language.number_pattern, currency_pattern(language), any_of(language.scales)
    codes = any_of(language.full_currencies)
    # Not the T of "$5 T-shirts".
    scaled = rf"(?P<amount>{number})(?:(?: (?=\w\w))?(?P<scale>{scale}){END})?"
    low = rf"(?:(?P<low>{number})(?P<low_scale>{scale})?[-–](?P=currency)?(?!{number}%))?"
    named = rf"(?: (?P<code>{codes}){END}| (?:de )?(?P<name>{any_of(_by_name(language))}){END})?"
    sign = r"(?P<sign>(?<![A-Z])[-–+]|(?<=\$)\((?=[\d,.]{1,20}\)))?"  # CAD-1234 is a code.
    no_cents = r"[.,][-–]{1,2}(?!\w)"  # German's 5,- €
    # In "2 $5 bills" and "2 USD 5" the currency is the next number's.
    not_before_number = r"(?!\w|(?<=[$€£])[.-]?\d|(?<=[A-Z]{3}) -?\d)"
    late_sign = r"(?<=[.,]\d\d)(?P<sign>-)(?=[.,]? )"
    before = rf"(?![a-z])(?P<currency>{currency}) ?{sign} ?{low}{scaled}(?:{no_cents}|{late_sign})?"
    between = rf"(?:{no_cents}|{late_sign}| ?(?P<scale>{scale}))? ?"
    after = rf"(?<!{LETTER}|\d[.,])(?P<amount>{number}){between}(?P<currency>{currency})"
    return [
        Rule(before + named, partial(_price, language)),
        Rule(after + not_before_number + named, partial(_price, language)),
        Rule(rf"{codes}{END}", lambda m: language.full_currencies[m[0]][1], after=r"\b(?:in|to|en) "),
        Rule(rf"\$(?={LETTER})", language.marks["$"]),
        Rule(any_of(CURRENCY_SIGNS), lambda match: language.currencies[_currency(language, match[0])][1]),
    ]


def _by_name(language: Language) -> dict[str, str]:
    """For "$20 dollars", and for "$20 dólares" where a $ would be pesos."""
    return {name: key for key in ("EUR", "USD", "$") for name in language.currencies.get(key, ())}


def _currency(language: Language, written: str) -> str:
    return language.region.dollar if written == "$" else CURRENCY_SIGNS.get(written, written)


def _price(language: Language, match: Match) -> Reading | None:
    groups = match.groupdict()
    currency = _currency(language, match["currency"])
    if match["name"] and match["currency"] == "$":
        currency = _by_name(language)[match["name"]]
    nouns = (language.full_currencies if match["currency"] == "US$" else language.currencies)[currency]
    if code := match["code"]:
        if match["currency"] not in CURRENCY_SIGNS:
            return None
        currency, nouns = code, language.full_currencies[code]
    is_range = bool(groups.get("low")) or preceded(match, r"\d[-–]")
    if not is_range and not _cents(language, match["amount"]) and language.describes_noun(match):
        nouns = nouns[0], nouns[0]
    in_words = partial(
        _sum, language, currency, nouns, match["currency"] in language.usual_signs and not code
    )
    amount, scale, rest = in_words(match["amount"], match["scale"])
    reading = {"amount": amount, "scale": scale, "currency": "", "code": ""}
    reading[max(reading, key=match.start)] += f" {rest}"  # The currency's name comes last.
    if low := groups.get("low"):
        amount, scale, rest = in_words(low, match["low_scale"])
        is_whole = bool(_cents(language, low)) and not (scale or match["scale"])
        amount = language.number(low) if match["scale"] and not scale else amount
        reading["low"] = f"{amount} {scale} {rest * is_whole} {language.words['to']}"
    if sign := match["sign"]:  # A bank may write it after the number.
        first = "low" if low else "amount"
        reading[first] = (
            f"{language.symbols['+'] if sign == '+' else language.words['minus']} {reading[first]}"
        )
    return reading


def _cents(language: Language, amount: str) -> int:
    return int(language.split_number(amount)[1][:20].ljust(2, "0"))


def _sum(
    language: Language, currency: str, nouns: tuple[str, str], is_usual: bool, amount: str, scale: str | None
) -> tuple[str, str, str]:
    """The words for the amount, for its scale, and for the currency with any cents."""
    if scale:
        words, scale = language.counted(amount, language.scales[scale])
        return words, *language.agree(scale, nouns[1])
    (whole, decimals), cents = language.split_number(amount), _cents(language, amount)
    change = language.small_change.get(currency)
    if len(decimals) > 2 or (cents and change is None):
        words, noun = language.counted(amount, nouns)
    elif is_usual and change and cents and not whole.strip("0"):
        words, noun = language.cents(cents, change, after_whole=False), ""
    else:
        words, noun = language.counted(whole.lstrip("0") or "0", nouns)
        noun += f" {language.cents(cents, change, after_whole=True)}" if change and cents else ""
    return words, "", noun
