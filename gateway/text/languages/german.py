"""German."""

import regex

from ..rules import END, Match, Reading, Rule, any_of, one_of
from .language import DAY, Abbreviations, Cues, Language, Region
from .tables import forms, table, word_set

WORDS = table("""
    point: Komma; version~point: Punkt; minus: minus; to: bis; ratio: zu; times: mal; by: mal; per: pro
    out~of: von; number: Nummer; about: etwa; star: Stern; hash: Raute; ending~in: mit den Endziffern
    power: hoch; stars: Sterne; yes: ja; no: nein
    extension: Durchwahl; date~and~year: {} {}
""")
SYMBOLS = table("""
    &: und; +: plus; = ==: gleich; %: Prozent; @: at; ×: mal; ÷: geteilt durch; ± +/-: plus minus
    <: kleiner als; >: größer als; <= ≤: kleiner oder gleich; >= ≥: größer oder gleich; ≈: etwa
    ≠ !=: ungleich; ² ^2: hoch zwei; ³ ^3: hoch drei; √: Wurzel aus; §: Paragraf; °C: Grad Celsius
""")
MARKS = table("""
    @: at; .: Punkt; -: Bindestrich; _: Unterstrich; +: plus; /: Schrägstrich; :: Doppelpunkt; *: Stern
    #: Raute; !: Ausrufezeichen; ?: Fragezeichen; $: Dollarzeichen; %: Prozent; &: Und-Zeichen; =: gleich
    ^: Dach; ~: Tilde; ,: Komma; \\: Backslash
""")
ABBREVIATIONS = Abbreviations(
    titles=table("Dr: Doktor; Prof: Professor; Hr.: Herr; Fr.: Frau; St.: Sankt"),
    numbered=table("Nr: Nummer; Tel: Telefon; Abs.: Absatz; Art.: Artikel; S.: Seite; Zi.: Zimmer"),
    leading=table("""
        z.~B. z.B.: zum Beispiel; d.~h. d.h.: das heißt; u.~a. u.a.: unter anderem; ca.: circa; vs: gegen
        bzw: beziehungsweise; inkl: inklusive; exkl: exklusive; zzgl: zuzüglich; ggf: gegebenenfalls
        evtl: eventuell; bzgl: bezüglich; max.: maximal; mind.: mindestens; mtl: monatlich; und/oder: und oder
    """),
    others=table("""
        usw: und so weiter; etc: et cetera; MwSt: Mehrwertsteuer; Str.: Straße; Hbf: Hauptbahnhof
        p.~a. p.a.: pro Jahr
    """),
)
CUES = Cues(
    code=one_of(r"""
        \w{0,20}code \w{2,20}(?<!telefon|ruf|haus|zimmer)(?:nummer|-?nr\.) pin tan iban plz postleitzahl
        endziffern durchwahl
    """),
    is_=one_of("ist lautet sind"),
    numbered=one_of("bestellung konto rechnung auftrag ticket vertrag flug"),
    password=one_of("passwort kennwort"),
    lettered=one_of("plan option typ klasse vitamin gate terminal zone gebäude größe oder und"),
    date=one_of("am vom zum bis ab den dem der datum"),
    score=one_of("note schritt seite frage bewertung"),
    quantity=one_of("etwa rund über unter fast insgesamt von beträgt"),
    counted=r"\p{Lu}\p{Ll}{2,20}(?:e|en|er|s)\b",
    of=word_set("der des von"),
    duration=one_of("nach alle für in binnen"),
)
_FEMININE = regex.compile(
    r"\w*(?:e|ung|heit|keit|ion|schaft|[Pp]erson|[Nn]acht|[Zz]ahl|[Ff]ahrt)\b(?<!Gigabyte|byte|Name|Kunde)"
)
# An ordinal's ending follows from the word before it.
_WEAK = (
    r"\b(?i:am|vom|zum|im|beim|zur|den|dem|des|bis|ab|seit|\w*(?:rem|ren|nem|nen)) $|[-–] ?$|tag,? $|woch,? $"
)
_AFTER_ARTICLE = r"\b(?i:der|die|das|Ihre) $"


class German(Language):
    code = "de"
    words, symbols, marks, abbreviations, cues = WORDS, SYMBOLS, MARKS, ABBREVIATIONS, CUES
    scales = forms("""
        k K Tsd Tsd.: tausend; M Mio Mio. Million Millionen: Million | Millionen
        B bn Mrd Mrd. Milliarde Milliarden: Milliarde | Milliarden
    """)
    small_change = forms("EUR Euro USD CAD AUD: Cent; CHF: Rappen; GBP: Penny | Pence")
    unit_symbols = table("Std: hour; Min: minute; Sek: second; qm: square-meter")
    own_units = forms("""
        t: Tonne | Tonnen; dB: Dezibel; ct: Cent; Stk: Stück; Mio: Million | Millionen
        Mrd: Milliarde | Milliarden
    """)
    own_currencies = forms("EUR Euro: Euro; USD: Dollar; GBP: Pfund; JPY: Yen; CHF: Franken")
    linking_words = word_set("""
        am auf bei das dem den der des die ein eine für im ist mit oder und vom von zu zum zur
    """)
    sentence_starters = word_set("""
        Aber Am Bei Bitte Dann Danke Das Der Die Ein Eine Es Für Ich Ihr Ihre Im In Sie Wenn Wir
    """)

    def __init__(self, region: Region) -> None:
        super().__init__(region)
        self.short_months |= {"Sep": "September", "Mär": "März", "Jun": "Juni", "Jul": "Juli"}

    def own_rules(self) -> list[Rule]:
        hour, minute = r"(?<![:.,])(?P<hour>[01]?\d|2[0-4])", r"(?P<minute>[0-5]\d)"
        month = any_of([*self.months, *self.short_months])
        later_day = rf"(?: ?[-–] ?| (?:bis|und)(?: zum)? )\d\d?\.(?: {month}|\d\d?\.)"
        noun = rf"(?!{any_of([*self.units, *self.currencies, *self.scales])}\b)\p{{Lu}}\p{{Ll}}{{2,30}}"
        return [
            Rule(rf"{hour}(?:[:.]{minute})? ?(?P<unit>Uhr){END}", self._time),
            Rule(rf"{hour}:{minute}(?::(?P<second>[0-5]\d))?(?!\d)(?: ?(?P<unit>Uhr|h){END})?", self._time),
            Rule(
                rf"(?<![\w.]){DAY}\.(?P<month>0?[1-9]|1[0-2])\.(?!\d)(?=(?: (?P<next>\p{{L}}+))?)",
                self._short_date,
            ),
            Rule(rf"(?<![\w.])(?P<count>\d\d?)\.(?= {month}{END}|{later_day})", self._ordinal),
            Rule(
                rf"(?P<count>\d{{1,3}})\.(?= (?!{any_of(self.sentence_starters)}\b)\p{{L}})",
                self._ordinal,
                after=r"\b(?i:am|vom|zum|im|beim|zur|de[mnrs]|die|das|Ihre?[mnr]?) ",
            ),
            Rule(
                rf"(?<![\w.,:/$€-])1(?= (?P<noun>{noun}))",
                self._one,
            ),
            Rule(
                r"1[1-9]\d\d(?![\w]|[.,]\d)",
                lambda match: self.year(match[0]),
                after=rf"\b(?:{month}\.?|Jahre?|[Ss]eit|Baujahr|Jahrgang) ",
            ),
            Rule(r"(?P<name>\p{Lu}\p{Ll}{2,30})str\.", lambda match: f"{match['name']}straße"),
        ]

    def cardinal(self, value: int) -> str:
        return super().cardinal(value).replace("einstausend", "eintausend").replace("eins Mill", "eine Mill")

    def day_and_month(self, day: int, month: str, before: str) -> str:
        return f"{self._declined(day, before)} {month}"

    def fraction(self, numerator: int, denominator: int, after_whole: bool) -> str:
        part = "halb" if denominator == 2 else f"{self.ordinal(denominator).title()}l"
        words = f"{'ein' if numerator == 1 else self.cardinal(numerator)} {part}"
        return "einhalb" if after_whole and denominator == 2 else words

    def before_fraction(self, digits: str) -> str:
        return self.agree(self.number(digits), "")[0]

    def fraction_of(self, numerator: int, denominator: int, noun: str) -> str:
        if denominator == 2:
            return "eine halbe" if _FEMININE.match(noun) else "ein halber"
        return self.fraction(numerator, denominator, after_whole=False)

    def agree(self, amount: str, noun: str) -> tuple[str, str]:
        if not amount.endswith("eins") or " Komma " in amount:
            return amount, noun
        return amount[:-1] + "e" * bool(_FEMININE.match(noun)), noun

    def starts_sentence(self, word: str) -> bool:
        return False  # Every noun has a capital.

    def _declined(self, value: int, before: str) -> str:
        before = before[-24:]
        if regex.search(r"\b(?i:in|auf|an|mit|von|bei|nach|seit|ab) der $", before) or regex.search(
            _WEAK, before
        ):
            return f"{self.ordinal(value)}n"
        return self.ordinal(value) + "r" * (not regex.search(_AFTER_ARTICLE, before))

    def _ordinal(self, match: Match) -> str:
        return self._declined(int(match["count"]), match.string[: match.start()])

    def _short_date(self, match: Match) -> str:
        words = self.date(int(match["day"]), int(match["month"]), None, match.string[: match.start()])
        is_last = match["next"] in self.sentence_starters or match.end() == len(match.string) - 1
        return words + "." * is_last

    def _one(self, match: Match) -> str:
        word = self.agree("eins", match["noun"])[0]
        if regex.search(r"\b(?i:in|nach|vor|seit|mit|von|bei) $", match.string[: match.start()]):
            return "einer" if word == "eine" else "einem"
        return word

    def _time(self, match: Match) -> Reading:
        hour, minute, second = (
            int(match.groupdict().get(name) or 0) for name in ("hour", "minute", "second")
        )
        words = f"{'ein' if hour == 1 else self.cardinal(hour)} Uhr {self.cardinal(minute) if minute else ''}"
        if second:
            words += f" und {' '.join(self.counted(str(second), self.units['s']))}"
        return words.strip()
