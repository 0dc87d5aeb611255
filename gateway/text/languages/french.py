"""French numbers, times, dates and units."""

from types import MappingProxyType

import regex
from num2words import num2words

from .language import END, Language, Match, Reading, Rule, any_of, forms

MONTHS = [
    *("janvier", "février", "mars", "avril", "mai", "juin", "juillet"),
    *("août", "septembre", "octobre", "novembre", "décembre"),
]
SHORT_MONTHS = {
    "janv": 1,
    "févr": 2,
    "fév": 2,
    "avr": 4,
    "juil": 7,
    "sept": 9,
    "oct": 10,
    "nov": 11,
    "déc": 12,
}
UNITS = """
    %: pour cent; °C °c: degré~ Celsius; °F: degré~ Fahrenheit; °: degré~
    km: kilomètre~; m: mètre~; cm: centimètre~; mm: millimètre~; ha: hectare~
    m² m2: mètre~ carré~; km² km2: kilomètre~ carré~; m³ m3: mètre~ cube~
    kg: kilogramme~; g: gramme~; mg: milligramme~; µg μg: microgramme~; t: tonne~
    L l: litre~; dl: décilitre~; cl cL: centilitre~; ml mL: millilitre~
    h: heure~; min mn: minute~; s sec: seconde~; ms: milliseconde~
    km/h: kilomètre~ heure; m/s: mètre~ par seconde
    ko Ko: kilooctet~; Mo: mégaoctet~; Go: gigaoctet~; To: téraoctet~; Mbps Mb/s: mégabit~ par seconde
    Hz: hertz; kHz: kilohertz; MHz: mégahertz; GHz: gigahertz; dB: décibel~; kcal: kilocalorie~
    W: watt~; kW: kilowatt~; MW: mégawatt~; kWh: kilowattheure~; V: volt~
"""
CURRENCIES = """
    EUR euro euros: euro~; USD: dollar~; GBP: livre~; JPY: yen~; INR: roupie~; CHF: franc~ suisse~
    CAD: dollar~ canadien~; AUD: dollar~ australien~
"""
SCALES = "k K: mille; M million millions: million~; B bn Md Mds milliard milliards: milliard~"
# "Un" agrees with its noun. These are the feminine ones that are often counted.
FEMININE = (
    "heure|minute|seconde|milliseconde|semaine|année|journée|nuit|fois|personne|place|table|chambre|page|part"
    "|pièce|bouteille|tasse|cuillère|boîte|étoile|tonne|livre|roupie|kilocalorie|commande|réservation|question"
)
ROMAN = {"I": 1, "V": 5, "X": 10}


class French(Language):
    code = "fr"
    integer = r"[1-9]\d{0,2}(?:(?: \d{3}){1,4}|(?:\.\d{3}){1,4})(?!\d)|\d+"
    decimal_marks = ",."
    words = MappingProxyType(
        {"point": "virgule", "version point": "point", "minus": "moins", "to": "à", "times": "fois"}
        | {"per": "par", "out of": "sur", "number": "numéro", "about": "environ"}
        | {"star": "étoile", "hash": "dièse"}
    )
    symbols = MappingProxyType(
        {
            "&": "et",
            "+": "plus",
            "=": "égale",
            "%": "pour cent",
            "@": "arobase",
            "×": "fois",
            "÷": "divisé par",
        }
        | {"<": "inférieur à", ">": "supérieur à", "±": "plus ou moins", "≈": "environ", "§": "paragraphe"}
        | dict.fromkeys(["<=", "≤"], "inférieur ou égal à")
        | dict.fromkeys([">=", "≥"], "supérieur ou égal à")
        | dict.fromkeys(["->", "=>", "→"], "vers")
        | dict.fromkeys(["n°", "N°"], "numéro")
        | {"==": "égale", "≠": "différent de", "²": "au carré", "³": "au cube", "°C": "degrés Celsius"}
    )
    address_marks = MappingProxyType(
        {"@": "arobase", ".": "point", "-": "tiret", "_": "tiret bas", "+": "plus", "/": "slash"}
    )
    units, currencies, scales = forms(UNITS), forms(CURRENCIES), forms(SCALES)
    code_labels = (
        r"code(?: de \w{1,15})?|pin|identifiant|référence|réf\.?"
        r"|numéro de (?:commande|compte|dossier|réservation|suivi|vol)"
    )
    date_labels = "le|du|au|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche"

    def own_rules(self) -> list[Rule]:
        hour, minute = r"(?P<hour>[01]?\d|2[0-4])", r"(?P<minute>[0-5]\d)"
        suffix = r"(?P<suffix>ers?|[èe]?res?|ndes?|nds?|i?[èe]mes?|es?)"
        return [
            Rule(rf"7 ?j/7{END}", "sept jours sur sept"),
            Rule(rf"24 ?h/24{END}", "vingt-quatre heures sur vingt-quatre"),
            Rule(
                rf"(?<![:.,]){hour}(?: ?(?P<unit>[hH]) ?|:){minute}(?::(?P<second>[0-5]\d)| ?min)?{END}",
                self._time,
            ),
            Rule(rf"(?<![:.,]){hour}(?P<unit>[hH]){END}", self._time),
            Rule(rf"0?1(?= (?i:{any_of([*MONTHS, *SHORT_MONTHS])}){END})", "premier"),
            Rule(
                rf"0(?P<day>[2-9])(?= (?i:{any_of([*MONTHS, *SHORT_MONTHS])}){END})",
                lambda m: self.number(m["day"]),
            ),
            Rule(
                rf"(?P<name>{any_of(SHORT_MONTHS)})\.",
                lambda m: MONTHS[SHORT_MONTHS[m["name"]] - 1],
                after=r"\d(?:er)? ",
            ),
            Rule(rf"(?P<count>\d{{1,9}}){suffix}{END}", self._ordinal),
            Rule(
                rf"(?P<count>[IVX]{{2,6}}|[VX](?=e siècle)|I(?=er))(?P<suffix>er|ème|e){END}", self._ordinal
            ),
            Rule(rf"(?<!\d[.,])\d{{0,5}}1(?= (?:{FEMININE})s?{END})", lambda m: _feminine(self.number(m[0]))),
            Rule(rf"(?P<euros>\d{{1,6}}) ?€(?P<cents>\d\d){END}", self._euros_then_cents),
        ]

    def date(self, day: int, month: int, year: int | None) -> str:
        words = f"{'premier' if day == 1 else self.cardinal(day)} {MONTHS[month - 1]}"
        return f"{words} {self.cardinal(year)}" if year else words

    def fraction(self, numerator: int, denominator: int, after_whole: bool) -> str:
        part = {2: "demi", 3: "tiers", 4: "quart"}.get(denominator) or _nth(denominator)
        words = f"{self.cardinal(numerator)} {part}{'s' * (numerator > 1 and denominator != 3)}"
        return f"et {'demi' if denominator == 2 else words}" if after_whole else words

    def cents(self, count: int, currency: str, after_whole: bool) -> str:
        return self.cardinal(count) if after_whole else f"{self.cardinal(count)} centime{'s' * (count > 1)}"

    def is_plural(self, whole: int, decimals: str) -> bool:
        return whole >= 2

    def decimals(self, text: str) -> str:
        rest = text.lstrip("0")
        if not 0 < len(rest) <= 3:
            return self.digits(text)
        return f"{self.digits(text[: -len(rest)])} {self.number(rest)}".strip()

    def phone_group(self, group: str) -> str:
        """Read in pairs, after the country's code."""
        if len(group) <= 3:
            return self.number(group)
        if len(group) == 11 and group.startswith("33"):
            return f"{self.number(group[:2])}, {self.phone_group(group[2:])}"
        return ", ".join(map(self.number, regex.findall(r"^\d(?=(?:\d\d)*$)|\d\d", group)))

    def agree(self, amount: str, noun: str) -> tuple[str, str]:
        if regex.search(r"milli(?:on|ard)s?$", amount):
            return amount, f"d'{noun}" if noun[0] in "eho" else f"de {noun}"
        return _feminine(amount) if regex.match(rf"(?:{FEMININE})s?\b", noun) else amount, noun

    def _time(self, match: Match) -> Reading:
        hour, minute, second = (
            int(match.groupdict().get(name) or 0) for name in ("hour", "minute", "second")
        )
        reading = {"hour": _feminine(self.cardinal(hour)), "unit": ""}
        reading["unit" if match["unit"] else "hour"] += f" heure{'s' * (hour > 1)}"
        if minute:
            reading["minute"] = _feminine(self.cardinal(minute))
        if second:
            reading["second"] = f"et {_feminine(self.cardinal(second))} seconde{'s' * (second > 1)}"
        return reading

    def _ordinal(self, match: Match) -> Reading:
        count, suffix = match["count"], match["suffix"]
        value = int(count) if count.isdecimal() else _roman(count)
        if value == 1:
            return "première" if "re" in suffix else "premier"
        return f"seco{suffix}" if value == 2 and suffix.startswith("nd") else _nth(value)

    def _euros_then_cents(self, match: Match) -> Reading:
        euros = int(match["euros"])
        words = f"{self.cardinal(euros)} euro{'s' * (euros > 1)}"
        return f"{words} {self.cardinal(cents)}" if (cents := int(match["cents"])) else words


def _feminine(words: str) -> str:
    return regex.sub(r"\bun$", "une", words)


def _nth(value: int) -> str:
    # num2words keeps the plural of "quatre-vingts" and "deux cents".
    return num2words(value, lang="fr", to="ordinal").replace("tsième", "tième")


def _roman(numeral: str) -> int:
    values = [ROMAN[letter] for letter in numeral]
    return sum(
        -value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True)
    )
