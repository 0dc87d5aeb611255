"""French."""

import regex

from ..rules import END, Match, Reading, Rule, any_of, one_of
from .language import Abbreviations, Cues, Language, Region, clock_fields, roman
from .tables import forms, table, word_set

WORDS = table("""
    point: point; comma: virgule; minus: moins; to: à; ratio: pour; times: fois; by: par; per: par
    out~of: sur; number: numéro; about: environ; star: étoile; hash: dièse; ending~in: se terminant par
    power: puissance; stars: étoiles; yes: oui; no: non
    over: sur; extension: poste; date~and~year: {} {}
""")
SYMBOLS = table("""
    №: numéro; &: et; +: plus; = ==: égale; %: pour cent; @: arobase; ×: fois; ÷: divisé par
    ± +/-: plus ou moins; <: inférieur à; >: supérieur à; <= ≤: inférieur ou égal à
    >= ≥: supérieur ou égal à; ≈: environ; ≠ !=: différent de; ² ^2: au carré; ³ ^3: au cube; √: racine de
    §: paragraphe; °C: degrés Celsius; n° N° nº Nº: numéro
""")
MARKS = table("""
    @: arobase; .: point; -: tiret; _: tiret bas; +: plus; /: slash; :: deux-points; *: étoile; #: dièse
    !: point d'exclamation; ?: point d'interrogation; $: dollar; %: pour cent; &: esperluette; =: égale
    ^: accent circonflexe; ~: tilde; ,: virgule; \\: antislash
""")
ABBREVIATIONS = Abbreviations(
    titles=table("""
        M.: Monsieur; MM.: Messieurs; Mme: Madame; Mmes: Mesdames; Mlle: Mademoiselle; Dr: Docteur
        Dre: Docteure; Pr: Professeur; St: Saint; Ste: Sainte
    """),
    numbered=table("""
        tél: téléphone; réf: référence; art.: article; p.: page; chap.: chapitre; appt apt app.: appartement
        bât: bâtiment; ext: poste; max.: maximum; min.: minimum
    """),
    leading=table("""
        av.: avenue; bd boul.: boulevard; pl.: place; rte: route; imp.: impasse; env.: environ; cf.: voir
        p.~ex. ex.: par exemple; c.-à-d. c-à-d: c'est-à-dire; vs: contre; et/ou: et ou
    """),
    others=table("""
        etc: et cetera; rdv RDV: rendez-vous; svp SVP s.v.p: s'il vous plaît; TTC: T T C; HT: hors taxes
        Cie: Compagnie
    """),
)
CUES = Cues(
    code=one_of(r"""
        code(?:~de~\w{1,15}|~postal|~secret)? pin nip nas sire[nt] identifiant référence réf\.? iban poste
        terminant~par numéro~d(?:e~|')(?!téléphone)\w{3,15} numéro~client
    """),
    is_=one_of("est(?:~le)? sont sera"),
    numbered=one_of("commande compte dossier facture contrat ticket réservation vol"),
    phone=one_of(r"téléphone tél\.? fax appelez(?:-nous)?~(?:le|au) composez~le"),
    password=one_of("mot~de~passe(?:~temporaire|~provisoire)?"),
    lettered=one_of("plan option type classe vitamine porte terminal hall zone bâtiment taille ou et"),
    date=one_of("le du au date"),
    score=one_of("notée? étape page question score"),
    ratio=one_of("ratio échelle dilution"),
    quantity=one_of("environ de total solde soit"),
    counted=r"(?!(?:dans|sous|vous|nous|puis|mais|pas|sans|vers|depuis|après|dès|les|des|aux)\b)\p{Ll}{2,20}[sx]\b",
    portion=r"\p{L}+(?<!s)",
    of=word_set("de du des"),
    duration=one_of("durée? pendant dans après en attendez toutes~les"),
)
# "Un" agrees with its noun. These are the feminine ones that are often counted.
FEMININE = one_of("""
    heure minute seconde milliseconde semaine année journée nuit fois personne place table chambre page part
    pièce bouteille tasse cuillère boîte étoile tonne livre roupie kilocalorie commande réservation question
    once couronne carte facture demande offre valise escale ordonnance dose gélule tentative notification
    nouvelle seule option ligne adresse étape
""")


class French(Language):
    code = "fr"
    words, symbols, marks, abbreviations, cues = WORDS, SYMBOLS, MARKS, ABBREVIATIONS, CUES
    scales = forms("k K: mille; M million millions: million~; B bn Md Mds milliard milliards: milliard~")
    small_change = forms("EUR euro euros CHF: centime~; USD CAD AUD: cent~; GBP: penny | pence")
    unit_symbols = table(
        "mn: minute; ko Ko: kilobyte; Mo: megabyte; Go: gigabyte; To: terabyte; j: day; pi²: square-foot"
    )
    own_units = forms(
        "km/h: kilomètre~ heure; kWh: kilowattheure~; t: tonne~; dB: décibel~; ¢: cent~; cp: comprimé~"
    )
    own_currencies = forms("EUR euro euros: euro~; USD: dollar~; GBP: livre~; JPY: yen~; INR: roupie~")
    linking_words = word_set("""
        à au aux avec dans de des du en est et la le les ou par pour que qui sur un une votre vos
    """)
    sentence_starters = word_set("""
        Ce Cela Elle Il Ils Je La Le Les Merci Nous Pour Si Un Une Votre Vos Vous Veuillez
    """)

    def __init__(self, region: Region) -> None:
        super().__init__(region)
        self.short_months |= {"fév": "février", "juill": "juillet"}

    def own_rules(self) -> list[Rule]:
        hour, minute = r"(?P<hour>[01]?\d|2[0-4])", r"(?P<minute>[0-5]\d)"
        suffix = r"(?P<suffix>ers?|[èe]?res?|ndes?|nds?|i?[èe]mes?|es?|º)"
        return [
            Rule(rf"7 ?j/7{END}", "sept jours sur sept"),
            Rule(rf"24 ?h/24{END}", "vingt-quatre heures sur vingt-quatre"),
            Rule(
                rf"(?<![:.,]){hour}(?: ?(?P<unit>[hH]) ?|:){minute}(?::(?P<second>[0-5]\d)| ?min)?{END}",
                self._time,
            ),
            Rule(rf"(?<![:.,]){hour}(?P<unit>[hH]){END}", self._time),
            Rule(rf"0?1(?= (?i:{any_of([*self.months, *self.short_months])}){END})", "premier"),
            Rule(
                rf"0(?P<day>[2-9])(?= (?i:{any_of([*self.months, *self.short_months])}){END})",
                lambda m: self.number(m["day"]),
            ),
            Rule(rf"(?P<count>\d{{1,9}}){suffix}{END}", self._ordinal),
            Rule(
                rf"(?P<count>[IVX]{{2,6}}|[VX](?=e siècle)|I(?=er))(?P<suffix>er|ème|e){END}", self._ordinal
            ),
            Rule(rf"(?<!\d[.,])\d{{0,5}}1(?= (?:{FEMININE})s?{END})", lambda m: _feminine(self.number(m[0]))),
            Rule(rf"(?P<decade>(?:19|20)?\d0)'?s{END}", lambda m: self.number(m["decade"]), after=r"années "),
            Rule(
                rf"(?:XV|X)?(?:I[IVX]I?|VI{{0,3}})?(?<=[IVX]{{2}}){END}",
                lambda m: self.cardinal(roman(m[0])),
                after=r"\p{Lu}\p{Ll}+ |chapitre |tome ",
            ),
            Rule(rf"(?<![\w.,])(?P<whole>\d\d?)(?P<unit>m|°|kg)(?P<rest>\d{{1,3}}){END}", self._unit_inside),
            Rule(rf"[1-9]\d{{0,2}}(?: \d{{3}})? 000 000(?= (?P<noun>{CUES.counted}))", self._millions),
            Rule(rf"(?P<euros>\d{{1,6}}) ?€(?P<cents>\d\d){END}", self._euros_then_cents),
        ]

    def ordinal(self, value: int) -> str:
        # num2words keeps the plural of "quatre-vingts" and "deux cents".
        return super().ordinal(value).replace("tsième", "tième")

    def day_and_month(self, day: int, month: str, before: str) -> str:
        return f"{'premier' if day == 1 else self.cardinal(day)} {month}"

    def fraction(self, numerator: int, denominator: int, after_whole: bool) -> str:
        part = {2: "demi", 3: "tiers", 4: "quart"}.get(denominator) or self.ordinal(denominator)
        words = f"{self.cardinal(numerator)} {part}{'s' * (numerator > 1 and denominator != 3)}"
        return f"et {'demi' if denominator == 2 else words}" if after_whole else words

    def fraction_of(self, numerator: int, denominator: int, noun: str) -> str:
        if denominator == 2:
            return "une demi" if regex.match(rf"{FEMININE}\b", noun) else "un demi"
        return f"{self.fraction(numerator, denominator, after_whole=False)} de"

    def is_plural(self, whole: int, decimals: str) -> bool:
        return whole >= 2

    def decimals(self, digits: str) -> str:
        rest = digits.lstrip("0")
        if not 0 < len(rest) <= 3:
            return self.spell(digits)
        return f"{self.spell(digits[: -len(rest)])} {self.number(rest)}".strip()

    def phone_group(self, digits: str) -> str:
        """Read in pairs, after the country's code."""
        if len(digits) <= 3:
            return self.number(digits)
        if len(digits) == 11 and digits.startswith("33"):
            return f"{self.number(digits[:2])}, {self.phone_group(digits[2:])}"
        return ", ".join(map(self.number, regex.findall(r"^\d(?=(?:\d\d)*$)|\d\d", digits)))

    def agree(self, amount: str, noun: str) -> tuple[str, str]:
        if regex.search(r"milli(?:on|ard)s?$", amount):
            return amount, f"d'{noun}" if noun[0] in "eho" else f"de {noun}"
        return _feminine(amount) if regex.match(rf"(?:{FEMININE})s?\b", noun) else amount, noun

    def _time(self, match: Match) -> Reading:
        hour, minute, second = clock_fields(match)
        reading = {"hour": _feminine(self.cardinal(hour)), "unit": ""}
        reading["unit" if match["unit"] else "hour"] += f" heure{'s' * (hour > 1)}"
        if minute:
            reading["minute"] = _feminine(self.cardinal(minute))
        if second:
            reading["second"] = f"et {_feminine(self.cardinal(second))} seconde{'s' * (second > 1)}"
        return reading

    def _ordinal(self, match: Match) -> Reading:
        count, suffix = match["count"], match["suffix"]
        value = int(count) if count.isdecimal() else roman(count)
        if value == 1:
            return "première" if "re" in suffix else "premier"
        return f"seco{suffix}" if value == 2 and suffix.startswith("nd") else self.ordinal(value)

    def _unit_inside(self, match: Match) -> Reading | None:
        """1m80 and 38°5, but 20m2 is an area."""
        if match["unit"] + match["rest"] in self.units:
            return None
        return " ".join(
            [*self.counted(match["whole"], self.units[match["unit"]]), self.number(match["rest"])]
        )

    def _millions(self, match: Match) -> Reading | None:
        return None if match["noun"] in self.currencies else f"{self.number(match[0])} de"

    def _euros_then_cents(self, match: Match) -> Reading:
        euros = int(match["euros"])
        words = f"{self.cardinal(euros)} euro{'s' * (euros > 1)}"
        return f"{words} {self.cardinal(cents)}" if (cents := int(match["cents"])) else words


def _feminine(words: str) -> str:
    return regex.sub(r"\bun$", "une", words)
