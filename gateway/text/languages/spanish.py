"""Spanish."""

import regex
from babel.numbers import get_currency_name, get_territory_currencies

from ..rules import END, Match, Reading, Rule, any_of, one_of, preceded
from .language import DOT, Abbreviations, Cues, Language, Region, clock_fields, roman
from .tables import forms, table, word_set

WORDS = table("""
    point: punto; comma: coma; minus: menos; to: a; ratio: a; times: por; by: por; per: por; out~of: de
    number: número; about: aproximadamente; star: asterisco; hash: almohadilla; ending~in: terminada en
    power: elevado a; stars: estrellas; yes: sí; no: no; over: sobre; extension: extensión
    date~and~year: {} de {}
""")
SYMBOLS = table("""
    №: número; &: y; +: más; = ==: igual a; %: por ciento; @: arroba; ×: por; ÷: entre; ± +/-: más o menos
    <: menor que; >: mayor que; <= ≤: menor o igual que; >= ≥: mayor o igual que; ≈: aproximadamente
    ≠ !=: distinto de; ² ^2: al cuadrado; ³ ^3: al cubo; √: raíz de; §: sección; °C: grados Celsius
    n.º N.º nº Nº n° N°: número
""")
MARKS = table("""
    @: arroba; .: punto; -: guion; _: guion bajo; +: más; /: barra; :: dos puntos; *: asterisco
    #: almohadilla; !: exclamación; ?: interrogación; $: dólar; %: por ciento; &: ampersand; =: igual
    ^: circunflejo; ~: virgulilla; ,: coma; \\: barra invertida
""")
ABBREVIATIONS = Abbreviations(
    titles=table("""
        Sr: señor; Sra: señora; Srta: señorita; Sres: señores; Dr: doctor; Dra: doctora; Dña: doña
        Lic.: licenciado; Ing.: ingeniero; Prof: profesor; Sta.: Santa; Sto.: Santo
    """),
    numbered=table("""
        núm: número; int.: interior; tel tfno: teléfono; ext: extensión; pág: página; art.: artículo
        ref.: referencia; dpto depto: departamento; hab.: habitación; máx: máximo; mín: mínimo
    """),
    leading=table("""
        av. avda: avenida; C/: calle; Col.: Colonia; c/u: cada uno; s/n: sin número; pza: plaza
        aprox: aproximadamente; p.~ej.: por ejemplo; vs: contra; y/o: y o
    """),
    others=table("""
        etc: etcétera; Ud Vd: usted; Uds: ustedes; EE.~UU EE.UU: Estados Unidos; dto: descuento; pzas: piezas
    """),
)
LINKING_WORDS = word_set("""
    a al como con de del desde el en entre es hasta la las los más o para por que se si sin son su sus un
    una y
""")
CUES = Cues(
    code=one_of(r"""
        código(?:~de~\w{1,15}|~postal)? pin nip dni nie folio clave referencia ref\.? localizador iban
        extensión ext\.? termina(?:da|do)?~en número~de~(?!teléfono)\w{3,15}
    """),
    is_=one_of("es(?:~el)? son será"),
    numbered=one_of("pedido cuenta factura póliza reserva vuelo folio"),
    phone=one_of(r"teléfono tel\.? tfno\.? móvil celular llame~al llámenos~al"),
    password=one_of("contraseña(?:~temporal)?"),
    lettered=one_of("plan opción tipo clase vitamina puerta terminal zona edificio talla o y"),
    date=one_of("el del al fecha día"),
    score=one_of("nota paso página pregunta puntuación valoración"),
    ratio=one_of("proporción escala relación"),
    quantity=one_of("unos unas de total saldo casi"),
    counted=r"(?!(?:los|las|sus|tus|mis|nos|les|tras|antes|después|más|menos|pues)\b)\p{Ll}{2,20}s\b",
    portion=r"\p{L}+(?<!s)",
    of=word_set("de del"),
    duration=one_of("dura duración tarda durante en cada tras espere"),
)
_FEMININE = regex.compile(
    r"(?!(?:día|mapa|problema|sistema|idioma|programa|tema|giga|mega)s?\b)"
    r"(?:\w+(?:as?|ión|iones|dad|dades)|vez|veces|fotos?|imagen|imágenes|noches?|partes?|calles?|clases?|llaves?|tardes?|mujer(?:es)?)\b"
)
# "Pulse 1 ahora" and "el día 1 cobramos" count nothing.
_BEFORE_NAME = one_of("pulse marque presione oprima elija día número paso línea andén piso")
_NOT_NOUN = regex.compile(r"ahora|luego|aquí|hoy|está|tiene|\w+(?:mente|[aei]mos|uye)")
_PHONE = r"[6-9]\d\d(?: \d{3} \d{3}|(?: \d\d){3})"  # Spain's, which look like millions
_PARTS = {2: "medio", 3: "tercio", 100: "centésimo", 1000: "milésimo"}


class Spanish(Language):
    code = "es"
    words, symbols, marks, abbreviations, cues = WORDS, SYMBOLS, MARKS, ABBREVIATIONS, CUES
    scales = forms("k K mil: mil; M millón millones: millón | millones; B bn: mil millones")
    small_change = forms("EUR euros CHF: céntimo~; USD CAD AUD MXN ARS BRL $: centavo~; GBP: penique~")
    unit_symbols = table("hr hrs: hour; seg: second; gr: gram")
    own_units = forms("t: tonelada~; dB: decibelio~")
    own_currencies = forms("euros: euro~; USD: dólar | dólares; GBP: libra~; JPY: yen | yenes; $: peso~")
    linking_words = LINKING_WORDS
    sentence_starters = word_set("El En Es Gracias La Las Le Los No Para Por Puede Si Su Sus Te Tu Un Una")

    def __init__(self, region: Region) -> None:
        super().__init__(region)
        self.short_months["sep"] = "septiembre"

    @classmethod
    def region_of(cls, territory: str | None) -> Region:
        """Where the peso is the currency, $ is its sign."""
        names = [get_currency_name(code, 1, cls.code) for code in get_territory_currencies(territory or "")]
        has_peso = any(name.startswith("peso") for name in names)
        return super().region_of(territory)._replace(dollar="$" if has_peso else "USD")

    def own_rules(self) -> list[Rule]:
        hour, minute = r"(?<![:.,])(?P<hour>[01]?\d|2[0-4])", r"(?P<minute>[0-5]\d)"
        half = rf"(?P<half>[AaPp])(?:[Mm]{END}|\. ?[Mm]{END}{DOT})"
        noun = (
            rf"(?!{any_of([*LINKING_WORDS, *self.units, *self.currencies, *self.months])}\b)\p{{Ll}}{{3,20}}+"
        )
        return [
            Rule(rf"{hour}(?::{minute})? ?{half}", self._time),
            Rule(
                rf"{hour}:{minute}(?::(?P<second>[0-5]\d))?(?!\d)(?: ?(?P<unit>h|hrs?|horas){END}{DOT})?",
                self._time,
            ),
            Rule(rf"{hour}\.{minute} ?(?P<unit>h|hrs){END}", self._time),
            Rule(
                rf"(?<![$€]|\d ){_PHONE}(?![\d,.]\d| ?[\d€$]| {CUES.counted}| de )",
                lambda match: ", ".join(map(self.spell, match[0].split())),
            ),
            Rule(r"[Nn]o\.(?=:| ?\d)", "número", after=rf"\b(?i:{CUES.numbered}|{CUES.code}|calle) "),
            Rule(r"c/(?=\d\d? ?h)", "cada"),
            Rule(
                rf"(?P<count>\d\d?)º{END}",
                self._degrees,
                after=r"\b(?i:hace|hará|temperaturas?|m[áí]\wimas?)\b[^.]{0,20}",
            ),
            Rule(rf"1(?:\.?[º°])?(?= de {any_of(self.months)})", "primero"),
            Rule(r"0(?P<day>[1-9])(?= de )", lambda match: self.number(match["day"])),
            Rule(
                rf"(?P<count>\d{{1,3}})\.?(?P<suffix>º(?![CF])|ª|(?:er|r[oa]|d[oa]|t[oa]|m[oa]|v[oa]|n[oa]){END})",
                self._ordinal,
            ),
            Rule(
                rf"[IVX]{{1,6}}{END}",
                lambda match: self.cardinal(roman(match[0])),
                after=r"\b(?i:siglo|capítulo) ",
            ),
            Rule(
                r"2?1(?![\w.,:/]\d|\w)",
                lambda m: self.agree(self.number(m[0]), "hora")[0],
                after=r"\ba las? ",
            ),
            Rule(
                rf"(?<![\w.,:/$€])(?P<amount>{self.number_pattern})(?= (?P<noun>{noun})(?! ?[€$]))",
                self._before_noun,
            ),
        ]

    def cardinal(self, value: int) -> str:
        return regex.sub(r"\w*uno(?= mil)", lambda match: _shortened(match[0]), super().cardinal(value))

    def ordinal(self, value: int) -> str:
        return {11: "undécimo", 12: "duodécimo"}.get(value) or super().ordinal(value)

    def year(self, digits: str) -> str:
        return self.cardinal(int(digits))

    def decimals(self, digits: str) -> str:
        return self.cardinal(int(digits)) if len(digits) == 2 and digits[0] != "0" else self.spell(digits)

    def day_and_month(self, day: int, month: str, before: str) -> str:
        return f"{'primero' if day == 1 else self.cardinal(day)} de {month}"

    def fraction(self, numerator: int, denominator: int, after_whole: bool) -> str:
        part = _PARTS.get(denominator) or self.ordinal(denominator)
        if denominator > 10 and denominator not in _PARTS:
            part = f"{self.cardinal(denominator).replace(' y ', 'i').replace('é', 'e').replace('ó', 'o')}avo"
        words = f"{_shortened(self.cardinal(numerator))} {part}{'s' * (numerator > 1)}"
        return f"y {'medio' if denominator == 2 else words}" if after_whole else words

    def fraction_of(self, numerator: int, denominator: int, noun: str) -> str:
        if denominator == 2:
            return "media" if _FEMININE.match(noun) else "medio"
        return f"{self.fraction(numerator, denominator, after_whole=False)} de"

    def cents(self, count: int, nouns: tuple[str, str], after_whole: bool) -> str:
        return "con " * after_whole + super().cents(count, nouns, after_whole=False)

    def agree(self, amount: str, noun: str) -> tuple[str, str]:
        if noun.startswith("por ") or regex.search(" (?:coma|punto) ", amount):
            return amount, noun
        if amount.endswith(("millón", "millones")):
            return amount, f"de {noun}"
        if not _FEMININE.match(noun):
            return _shortened(amount), noun
        # "Millón" is a noun, so what counts the millions stays masculine.
        return regex.sub(
            r"(?<=ient)os\b(?!.*mill)|(?<=un)o$", lambda end: end[0].replace("o", "a"), amount
        ), noun

    def _before_noun(self, match: Match) -> str | None:
        amount, noun = match["amount"], match["noun"]
        whole, decimals = self.split_number(amount)
        if (
            decimals
            or len(whole) > 9
            or preceded(match, rf"\b(?i:{CUES.lettered}|{_BEFORE_NAME}) (?<! [oy] )")
        ):
            return None
        if not (noun.endswith("s") or whole == "1") or _NOT_NOUN.fullmatch(noun):
            return None
        words, rest = self.agree(self.number(amount), noun)
        return words if rest == noun else f"{words} de"

    def _degrees(self, match: Match) -> str:
        return " ".join(self.counted(match["count"], self.units["°"]))

    def _time(self, match: Match) -> Reading:
        groups = match.groupdict()
        hour, minute, second = clock_fields(match)
        words = self.agree(self.cardinal(hour), "hora")[0]
        if minute:
            words += f" {'y ' * (minute < 10 or hour == 20)}{self.cardinal(minute)}"
        elif not (groups.get("half") or groups.get("unit")):
            words += " en punto"
        if second:
            words += f" y {' '.join(self.counted(str(second), self.units['s']))}"
        if half := groups.get("half"):
            morning = "madrugada" if hour % 12 < 6 else "mañana"
            part = morning if half in "Aa" else "tarde" if hour % 12 < 8 else "noche"
            return {"hour": words, "half": f"de la {part}{self.stop(match)}"}
        return {"hour": words, "unit": f"horas{self.stop(match)}"}

    def _ordinal(self, match: Match) -> str:
        words = self.ordinal(int(match["count"]))
        if match["suffix"][-1] in "ªa":
            return regex.sub(r"o\b", "a", words)
        return words.removesuffix("o") if match["suffix"] == "er" else words


def _shortened(words: str) -> str:
    """Before a noun, "uno" loses its end."""
    return regex.sub(
        r"\buno$", "un", words.replace("veintiuno", "veintiún") if words.endswith("uno") else words
    )
