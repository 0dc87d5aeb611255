"""Spells out numbers, addresses and symbols, by rules that hold in every language and those of one."""

import regex

from .language import DAY, END, NUMBER_END, Language, Match, Reading, Rule, any_of
from .rewriter import Edit

FRACTION_GLYPHS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅕": "1/5", "⅙": "1/6"}
FRACTION_GLYPHS |= {"⅛": "1/8", "⅜": "3/8", "⅝": "5/8", "⅞": "7/8"}
CURRENCY_SIGNS = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR"}
CURRENCY_SIGNS |= {"C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD"}
DOMAINS = "com|org|net|edu|gov|io|ai|co|app|dev|info|eu|fr|uk|ca|ch|be|de|us|me|tv"
MAX_TOKENS = 100  # in a piece. The rest stays as written, so that no piece can hold up other streams.
LETTER = r"[^\W\d_]"
# Most words. No rule starts in one, unless it closely follows a number.
_PLAIN_WORD = regex.compile(r"(?<=\D{4})[\p{Ll}']*[.,;!?]? \Z")
_TOKEN = regex.compile(rf"{LETTER}+|\d+|\S")  # A rule starts where one of these does.


class Verbalizer:
    """Rules are regular expressions. The leftmost match wins, and then the first rule.

    A rule may see later pieces by matching them, or in a positive lookahead. Either holds the text until they
    come, so a rule names earlier pieces in `after` instead.
    """

    spans_lines = False  # A line that ends with 2 does not make a date with one that starts "May I".

    def __init__(self, language: Language) -> None:
        self._language = language
        self._number = rf"(?:(?:{language.integer})(?:[{language.decimal_marks}]\d+)?|(?<![^ ($€£])\.\d+)"
        self._unit = any_of(language.units)
        self._currency = any_of([*CURRENCY_SIGNS, *language.currencies])
        rules = [
            *self._address_rules(),
            *self._date_rules(),
            *language.own_rules(),
            *self._phone_rules(),
            *self._quantity_rules(),
            *self._symbol_rules(),
        ]
        self._rules = [
            # No rule ends with a space, so the second pattern can only match by running into the end.
            (rule.read, *map(regex.compile, (rule.pattern, rf"(?:{rule.pattern})\Z", f"(?<={rule.after})")))
            for rule in rules
        ]

    def scan(self, text: str, start: int) -> tuple[list[Edit], int]:
        edits: list[Edit] = []
        undecided = len(text)
        if _PLAIN_WORD.match(text, start):
            return edits, undecided
        for _ in range(MAX_TOKENS):
            if (token := _TOKEN.search(text, start)) is None:
                break
            at, start = token.span()
            for read, whole, unfinished, after in self._rules:
                match = whole.match(text, at)
                waits = at < undecided and unfinished.match(text, at, partial=True)
                if (match or waits) and after.match(text, at):
                    undecided = at if waits else undecided
                    if match:
                        edits.append(self._edit(match, read if isinstance(read, str) else read(match)))
                        start = match.end()
                        break
        return edits, undecided

    def _edit(self, match: Match, reading: Reading) -> Edit:
        parts = {match.start(): reading} if isinstance(reading, str) else reading
        placed = [(match.start(at) if isinstance(at, str) else at, words) for at, words in parts.items()]
        return Edit(*match.span(), [(at, words.strip()) for at, words in placed if at >= 0 and words])

    def _address_rules(self) -> list[Rule]:
        host = r"(?:[\w-]{1,63}\.){1,6}"
        site = rf"https?://[\w.-]{{0,200}}\w|www\.{host}\w+|(?<![\w.-]){host}(?:{DOMAINS}){END}"
        return [
            Rule(rf"(?<![\w.+-])[\w.+-]{{1,64}}@{host}\w{{2,24}}", self._address),
            Rule(rf"(?:{site})(?:[/:?#][^ ]*[\w/]|/)?", self._address),
        ]

    def _address(self, match: Match) -> Reading:
        language = self._language
        address = regex.sub(r"^https?://", "", match[0]).rstrip("/").replace("www.", "w w w.")
        parts = (language.address_marks.get(part, part) for part in regex.findall(rf"{LETTER}+|\S", address))
        return " ".join(
            language.digits(part) if part.isdecimal() else part for part in parts if part[0].isalnum()
        )

    def _date_rules(self) -> list[Rule]:
        month, mark = r"(?P<month>0?[1-9]|1[0-2])", r"(?P<mark>[/.-])"
        orders = [f"{DAY}{mark}{month}", f"{month}{mark}{DAY}"]
        either_order = "|".join(orders if self._language.day_first else reversed(orders))
        not_measure = r"(?:(?!inch|cup|mile|pound|of |tb?sp).|\Z)"
        year = r"(?P=mark)(?P<year>[12]\d{3})|(?<=/\d\d?)/(?P<year>\d\d)"
        return [
            Rule(rf"(?P<year>\d{{4}}){mark}{month}(?P=mark){DAY}(?:T(?=\d)|{END})", self._date),
            Rule(rf"(?:{either_order})(?:{year}){END}", self._date),
            Rule(
                rf"(?=\d\d?/)(?:{either_order}){NUMBER_END}(?=[^ ]| {not_measure})",
                self._date,
                after=rf"\b(?i:{self._language.date_labels}) ",
            ),
        ]

    def _date(self, match: Match) -> Reading:
        digits = match.groupdict().get("year")
        year = int(digits) + 2000 * (len(digits) == 2) if digits else None
        words = self._language.date(int(match["day"]), int(match["month"]), year)
        return f"{words}," if match[0].endswith("T") else words

    def _phone_rules(self) -> list[Rule]:
        international = r"\d{1,3}(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d){7,10}\d{0,2}"
        patterns = [
            rf"(?<![\w)])\+(?:\d{{8,15}}|{international}){NUMBER_END}",
            rf"(?:1[ .-])?(?:\(\d{{3}}\) ?\d{{3}}[ .-]|\d{{3}}(?P<mark>[ .-])\d{{3}}(?P=mark))\d{{4}}{END}",
            rf"(?<!\d[.,:])0(?:\d| 8(?=\d\d))(?:[ .-]?\d){{7,10}}{NUMBER_END}",
            rf"\d{{2,6}}(?:-\d{{2,8}}){{2,5}}{END}",
            rf"\d{{3,8}}-\d{{4,8}}(?<!0-\d+0|(?:1\d|20)\d\d-\d{{4}}){END}",  # Round numbers make a range.
            rf"(?!(?:19|20)\d\d )\d{{4}}(?: \d{{4}}){{3}}{END}",
        ]
        return [Rule(pattern, self._phone) for pattern in patterns]

    def _phone(self, match: Match) -> Reading:
        parts = {match.start(): self._language.symbols["+"]} if match[0].startswith("+") else {}
        for group in regex.finditer(r"\d+", match.string, pos=match.start(), endpos=match.end()):
            parts[group.start()] = self._language.phone_group(group[0]) + "," * (group.end() < match.end())
        return parts

    def _quantity_rules(self) -> list[Rule]:
        language, number = self._language, self._number
        amount, currency = f"(?P<amount>{number})", f"(?P<currency>{self._currency})"
        scales = any_of(language.scales)
        scale = rf"(?:(?: (?=\w\w))?(?P<scale>{scales}){END})?"  # not the T of "$5 T-shirts"
        low, whole = rf"(?:(?P<low>{number})[-–]\$?)?", r"(?P<whole>\d{1,3})"
        label = rf"\b(?i:{language.code_labels}) ?:? (?:(?:is|are|est|est le) ?:? )?\#?"
        code = rf"[A-Z\d]{{1,24}}(?:-[A-Z\d]{{1,12}}){{0,5}}{NUMBER_END}(?!-\w)"
        # Capitals and digits mixed, unless it is a name with a number, such as COVID-19.
        mixed = r"(?=[A-Z\d-]{5})(?=[\d-]{0,40}[A-Z])(?=[A-Z-]{0,40}\d)(?![A-Z]{3,20}-\d\d?\b)"
        return [
            Rule(rf"(?![a-z]){currency} ?{low}{amount}{scale}(?: (?:dollar|euro)s?{END})?", self._money),
            Rule(rf"(?<!{LETTER}){amount}(?: ?(?P<scale>{scales}))? ?{currency}(?!\w)", self._money),
            Rule(rf"\d{{3}} \d{{3}}{NUMBER_END}", self._phone, after=label),
            Rule(rf"(?=[A-Z\d-]{{3}}){code}", self._code, after=label),
            Rule(rf"\d{{4,20}}{NUMBER_END}", self._code, after="#|[nN]° ?"),
            Rule(rf"(?:{whole} ?)?(?P<part>{any_of(FRACTION_GLYPHS)})", self._fraction),
            Rule(rf"(?<!/)(?:{whole} )?(?P<part>1/[2-9]|2/[35]|3/[458]|[57]/8){NUMBER_END}", self._fraction),
            Rule(rf"(?<!{LETTER}){amount} ?(?P<unit>{self._unit})(?![\w²³']|[-.]{LETTER})", self._measure),
            Rule(
                rf"{self._unit}{END}",
                lambda match: language.units[match[0]][0],
                after=rf"(?:\d/\d|{any_of(FRACTION_GLYPHS)}) ",
            ),
            # 4K is a screen, and 221B an address.
            Rule(rf"(?<!\w){amount}(?P<scale>[kKMB]|bn){END}(?<! (?:[48]K|\d+B))", self._scaled),
            Rule(rf"{mixed}{code}|[B-DF-HJ-NP-TV-XZ]{{5,8}}{END}", self._code),
            Rule(rf"(?!{number}(?!\.?\d))\d{{1,4}}(?:\.\d{{1,4}}){{2,3}}(?!\d)", self._version),
            Rule(number, lambda match: language.bare_number(match[0])),
        ]

    def _money(self, match: Match) -> Reading:
        language = self._language
        currency = CURRENCY_SIGNS.get(match["currency"], match["currency"])
        nouns = language.currencies[currency]
        whole, decimals = language.split_number(match["amount"])
        scale = rest = ""
        if match["scale"]:
            amount, scale = language.counted(match["amount"], language.scales[match["scale"]])
            scale, rest = language.agree(scale, nouns[1])
        elif len(decimals) not in (1, 2) or currency == "JPY":
            amount, rest = language.counted(match["amount"], nouns)
        elif (cents := int(decimals.ljust(2, "0"))) and not whole.strip("0"):
            amount = language.cents(cents, currency, after_whole=False)
        else:
            amount, rest = language.counted(whole or "0", nouns)
            rest += f" {language.cents(cents, currency, after_whole=True)}" if cents else ""
        reading = {"amount": amount, "scale": scale, "currency": ""}
        if low := match.groupdict().get("low"):
            reading = {"low": f"{language.number(low)} {language.words['to']}", **reading}
        if rest:
            reading[max(reading, key=match.start)] += f" {rest}"  # The currency's name comes last.
        return reading

    def _measure(self, match: Match) -> Reading:
        amount, unit = self._language.counted(match["amount"], self._language.units[match["unit"]])
        return {"amount": amount, "unit": unit}

    def _scaled(self, match: Match) -> Reading:
        return " ".join(self._language.counted(match["amount"], self._language.scales[match["scale"]]))

    def _fraction(self, match: Match) -> Reading:
        numerator, denominator = map(int, FRACTION_GLYPHS.get(match["part"], match["part"]).split("/"))
        words = self._language.fraction(numerator, denominator, after_whole=bool(match["whole"]))
        return {"whole": self._language.number(match["whole"] or "0"), "part": words}

    def _code(self, match: Match) -> Reading:
        return ", ".join(map(self._language.digits, match[0].split("-")))

    def _version(self, match: Match) -> Reading:
        return f" {self._language.words['version point']} ".join(
            map(self._language.number, match[0].split("."))
        )

    def _symbol_rules(self) -> list[Rule]:
        words, symbols = self._language.words, self._language.symbols
        half_day = r"(?i:[ap]\.?m\.?)"
        measured = rf"\d ?(?:{self._unit}|{self._currency}|{half_day}|st|nd|rd|th|er|[kKMB])?"
        amount = r"[$€£]?\.?\d"
        return [
            Rule(any_of(symbols.keys() - {"<", ">"}), lambda match: symbols[match[0]]),
            Rule(rf"[-–](?={amount})", words["minus"], after="[ (:=]"),
            Rule(r"[-–](?= ?\d[\d.,]{0,20} ?=)", words["minus"], after=r"\d ?"),
            Rule(rf"[-–](?={amount})", words["to"], after=measured),
            Rule(rf"–(?= {amount})", words["to"], after=f"{measured} "),
            Rule(r"-(?= \d)", words["to"], after=rf"\d(?:[:h]\d\d| ?h| ?{half_day}) "),
            Rule(r"-(?= [$€£]?(?P<next>\d{1,9})(?P<asks>\??))", self._spaced_hyphen, after=r"\d%? "),
            Rule(r"[x*](?= ?\d)|\*(?= )", words["times"], after=r"\d ?"),
            Rule(r"x(?!\w)", words["times"], after=r"\d"),
            Rule(rf"/(?={LETTER})", words["per"], after=measured),
            Rule(rf"/(?=(?:5|10|20|100){NUMBER_END})", words["out of"], after=r"\d"),
            Rule(r"/(?=\d)", "", after=r"\d"),
            Rule(r"#(?=\d)", words["number"]),
            Rule(r"\*(?= )", words["star"], after=" "),
            Rule(r"#(?=[ .,])", words["hash"], after=" "),
            Rule(rf"~(?={amount})", words["about"]),
            # These two leave alone what looks like a tag.
            Rule(rf"<(?![=/]|{LETTER}[^ ]{{0,40}}>)", symbols["<"]),
            Rule(">", symbols[">"], after=r"(?<!<[^ ]{1,40})"),
        ]

    def _spaced_hyphen(self, match: Match) -> Reading:
        """In "Option 1 - 20 minutes" it is only a dash."""
        before = regex.search(
            r"(?P<label>(?i:option|step|plan|day|tier|[ée]tape|jour) )?(?<!\d)(?P<last>\d{1,9})%? $",
            match.string[: match.start()],
        )
        if before and not before["label"] and int(before["last"]) < int(match["next"]):
            return self._language.words["to"]
        return self._language.words["minus"] if match["asks"] else "-"
