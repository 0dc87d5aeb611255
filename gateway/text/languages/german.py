"""German."""

import regex

from ..rules import END, Match, Reading, Rule, any_of, compiled, one_of, preceded
from .language import DAY, DOT, NEXT, NUMBER_END, Abbreviations, Cues, Language, Region, clock_fields
from .tables import forms, table, word_set

WORDS = table("""
    point: Punkt; comma: Komma; minus: minus; to: bis; ratio: zu; times: mal; by: mal; per: pro
    out~of: von; number: Nummer; about: etwa; star: Stern; hash: Raute; ending~in: mit den Endziffern
    power: hoch; stars: Sterne; yes: ja; no: nein
    over: zu; extension: Durchwahl; date~and~year: {} {}
""")
SYMBOLS = table("""
    №: Nummer; &: und; +: plus; = ==: gleich; %: Prozent; @: at; ×: mal; ÷: geteilt durch; ± +/-: plus minus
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
    numbered=table(
        "Nr: Nummer; Tel: Telefon; Abs.: Absatz; Art.: Artikel; S.: Seite; Zi.: Zimmer; max.: maximal"
    ),
    leading=table("""
        z.~B. z.B.: zum Beispiel; d.~h. d.h.: das heißt; u.~a. u.a.: unter anderem; ca.: circa; vs: gegen
        bzw: beziehungsweise; inkl: inklusive; exkl: exklusive; zzgl: zuzüglich; ggf: gegebenenfalls
        evtl: eventuell; bzgl: bezüglich; mind.: mindestens; mtl: monatlich; und/oder: und oder
        i.~d.~R. i.d.R.: in der Regel; med.: med
    """),
    others=table("""
        usw: und so weiter; etc: et cetera; MwSt: Mehrwertsteuer; Str.: Straße; Hbf: Hauptbahnhof
        I.E: Internationale Einheiten; p.~a. p.a.: pro Jahr
    """),
)
CUES = Cues(
    code=one_of(r"""
        \w{0,20}code \w{2,20}(?<!telefon|ruf|haus|zimmer)(?:nummer|-?nr\.) pin tan iban plz postleitzahl
        endziffern durchwahl endet~auf
    """),
    is_=one_of("ist lautet sind"),
    numbered=one_of("bestellung konto rechnung auftrag ticket vertrag flug"),
    phone=one_of(r"telefon(?:nummer)? tel\.? fax hotline rufnummer rufen~Sie(?:~uns)?(?:~unter|~die)?"),
    password=one_of("passwort kennwort"),
    lettered=one_of("plan option typ klasse vitamin gate terminal zone gebäude größe oder und"),
    date=one_of("am vom zum bis ab den dem der datum"),
    score=one_of("note schritt seite frage bewertung"),
    ratio=one_of("verhältnis maßstab"),
    quantity=one_of("etwa rund über unter fast insgesamt von beträgt"),
    counted=r"\p{Lu}\p{Ll}{2,20}(?:e|en|er|s)\b",
    portion=r"\p{L}+(?<!s)",
    of=word_set("der des von"),
    duration=one_of("dauert dauer flugzeit fahrzeit wartezeit nach alle für in binnen"),
)
_FEMININE = regex.compile(
    r"\w*(?:e|ung|heit|keit|ion|schaft|[Pp]erson|[Nn]acht|[Zz]ahl|[Ff]ahrt)\b(?<!byte|Name|Kunde)"
)
# An ordinal's ending follows from the word before it.
_WEAK = one_of(r"""
    am vom zum im beim zur den dem des bis ab seit und jeden \w*(?:re|ne)[mns] \w+(?:tag|woch),?
    (?:Mo|Di|Mi|Do|Fr|Sa|So)\.?,? (?:in|auf|an|mit|von|bei|nach|seit|ab)~der (?-i:\p{Lu}\w+)~der
""")
_AFTER_ARTICLE = one_of("der die das ihre jede jeder")
_BEFORE_ORDINAL = one_of("am vom zum im beim zur de[mnrs] die das jede[mnrs]? ihre?[mnrs]?")
_ORDERED = one_of("Klasse Stock Etage Obergeschoss OG Quartal Halbjahr Platz Mal Geburtstag Lebensjahr")
_DATIVE = one_of("in nach vor seit mit von bei unter ab zu")
_ACCUSATIVE = one_of("für um ohne haben hast gibt erhalten")
_NEUTER = one_of("Jahr Kind Zimmer Stück Ticket Paket Konto Gerät Produkt Kilo\\w* Prozent \\w+stück")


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
        Aber Alle Als Also Am Anschließend Auch Auf Außerdem Bei Bis Bitte Da Dafür Daher Damit Danach Dann
        Danke Das Dazu Den Der Die Dies Diese Dort Du Ein Eine Er Es Falls Für Gern Gerne Haben Hier Ich Ihr
        Ihre Im In Ist Kann Können Leider Mit Möchten Nach Sie So Sobald Soll Sollten Um Und Unser Unsere
        Vielen Was Wenn Wie Wir Zum
    """)

    def __init__(self, region: Region) -> None:
        super().__init__(region)
        self.short_months |= {"Sep": "September", "Mär": "März", "Jun": "Juni", "Jul": "Juli"}

    def own_rules(self) -> list[Rule]:
        hour, minute = r"(?<![:.,])(?P<hour>[01]?\d|2[0-4])", r"(?P<minute>[0-5]\d)"
        month = any_of([*self.months, *self.short_months])
        short_date = rf"(?<![\w.]){DAY}\.(?P<month>0?[1-9]|1[0-2])(?P<dot>\.)(?!\d){NEXT}"
        later_day = rf"(?: ?[-–] ?| (?:bis|und)(?: zum)? )\d\d?\.(?: {month}|\d\d?\.| \p{{Ll}})"
        count, starter = r"(?<![\w.,])(?P<count>\d{1,3})\.", any_of(self.sentence_starters)
        one, known = r"(?<![\w.,:/$€-])1", any_of([*self.currencies, *self.units, *self.scales, *self.months])
        noun = rf"(?:\p{{Ll}}{{2,20}}e[nrs]? )?(?P<noun>(?!{known}\b)\p{{Lu}}\p{{Ll}}{{2,30}})"
        before_year = rf"\b(?:{month}\.?|Jahre?|[Ss]eit|Baujahr|Jahrgang) "
        return [
            Rule(rf"{hour}(?:[:.]{minute})? ?Uhr{END}", self._time),
            Rule(rf"{hour}:{minute}(?::(?P<second>[0-5]\d))?(?!\d)(?: ?(?:Uhr|h){END})?", self._time),
            Rule(rf"{hour}\.{minute}{NUMBER_END}(?! ?[%€]| \p{{Lu}})", self._time, after=r"\b[Uu]m "),
            Rule(short_date, self._short_date),
            Rule(rf"{count}(?= (?:{month}|{_ORDERED}){END}|{later_day})", self._ordinal),
            Rule(
                rf"{count}(?= (?!{starter}\b)\p{{L}})", self._ordinal, rf"\b(?i:{_BEFORE_ORDINAL}) |\d\. und "
            ),
            Rule(rf"{one} ?[x×]{END}(?! ?\d)", "einmal"),
            Rule(rf"{one}(?=-\p{{Lu}}|[-–]\d\d? \p{{Lu}}(?!hr))", "ein"),  # 1-Zimmer, 1-2 Tage
            Rule(rf"{one}(?= {noun})", self._one),
            Rule(rf"1[1-9]\d\d{NUMBER_END}", lambda match: self.year(match[0]), after=before_year),
            Rule(
                rf"(?P<decade>(?:19|20)?\d0)(?P<end>ern?){END}", lambda m: self.year(m["decade"]) + m["end"]
            ),
            Rule(
                r"(?P<count>\d{1,3})%(?P<end>ig\w*)", lambda m: f"{self.number(m['count'])}prozent{m['end']}"
            ),
            Rule(r"\d{5}(?= \p{Lu})", lambda match: self.spell(match[0]), after=r"\d\w?, "),  # a postcode
            Rule(
                rf"(?P<name>\p{{Lu}}\p{{Ll}}{{2,30}})str(?=\.){DOT}",
                lambda m: f"{m['name']}straße{self.stop(m)}",
            ),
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
        if not amount.endswith("eins") or regex.search(" (?:Komma|Punkt) ", amount):
            return amount, noun
        return amount[:-1] + "e" * bool(_FEMININE.match(noun)), noun

    def starts_sentence(self, word: str) -> bool:
        return False  # Every noun has a capital.

    def _declined(self, value: int, before: str) -> str:
        if compiled(rf"(?r)(?:\b(?i:{_WEAK}) |[-–] ?)$").match(before):
            return f"{self.ordinal(value)}n"
        return self.ordinal(value) + "r" * (not compiled(rf"(?r)\b(?i:{_AFTER_ARTICLE}) $").match(before))

    def _ordinal(self, match: Match) -> str:
        return self._declined(int(match["count"]), match.string[: match.start()])

    def _short_date(self, match: Match) -> str | None:
        """Here "Abschnitt 3.2." ends a sentence, and is no date."""
        is_padded = len(match[0]) == len("01.02.")
        if not (is_padded or preceded(match, rf"\b(?i:{CUES.date}|{_WEAK}) |[-–] ?")):
            return None
        day, month = int(match["day"]), int(match["month"])
        return self.date(day, month, None, match.string[: match.start()]) + self.stop(match)

    def _one(self, match: Match) -> str | None:
        """In "Gleis 1 Richtung Köln" it is a name, and counts nothing."""
        noun = match["noun"]
        if preceded(match, r"\w (?!Sie |Ihnen )\p{Lu}\p{Ll}+ |\b(?:Option|Gleis|Schritt|Terminal) "):
            return None
        is_feminine = _FEMININE.match(noun)
        if preceded(match, rf"\b(?i:{_DATIVE}) "):
            return "einer" if is_feminine else "einem"
        if is_feminine:
            return "eine"
        is_object = preceded(match, rf"\b(?i:{_ACCUSATIVE}) (?:noch |Sie )?")
        return "einen" if is_object and not regex.fullmatch(_NEUTER, noun) else "ein"

    def _time(self, match: Match) -> Reading:
        hour, minute, second = clock_fields(match)
        words = f"{'ein' if hour == 1 else self.cardinal(hour)} Uhr {self.cardinal(minute) if minute else ''}"
        if second:
            words += f" und {' '.join(self.counted(str(second), self.units['s']))}"
        return words.strip()
