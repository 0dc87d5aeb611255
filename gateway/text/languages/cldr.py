"""Names of months, days, units, currencies and time zones, from Unicode's CLDR through babel."""

from functools import cache

from babel import Locale, dates, numbers, units

from .tables import Forms, table

# The symbols that are the same in every language, with CLDR's name for each. A slash makes a rate.
UNITS = table("""
    %: percent; ‰: permille; °: degree; °C °c ºC °~C: celsius; °F °f ºF °~F: fahrenheit
    km: kilometer; m: meter; cm: centimeter; mm: millimeter; µm μm: micrometer; nm: nanometer
    m² m2: square-meter; km² km2: square-kilometer; cm² cm2: square-centimeter; ha: hectare
    m³ m3: cubic-meter; cm³ cm3: cubic-centimeter
    kg: kilogram; g: gram; mg: milligram; mcg µg μg: microgram; lb lbs: pound; oz: ounce
    L l: liter; ml mL: milliliter; cl cL: centiliter; dl dL: deciliter
    h: hour; min: minute; s sec: second; ms: millisecond
    mph: mile-per-hour; km/h kph kmh: kilometer-per-hour; m/s: meter-per-second
    KB kB: kilobyte; MB: megabyte; GB: gigabyte; TB: terabyte; Mb Mbit: megabit; Gb Gbit: gigabit
    kbps: kilobit/second; Mbps: megabit/second; Gbps: gigabit/second; MBps: megabyte/second
    Hz: hertz; kHz: kilohertz; MHz: megahertz; GHz: gigahertz; px: pixel; MP: megapixel
    W: watt; kW: kilowatt; MW: megawatt; mW: milliwatt; kWh: kilowatt-hour; V: volt; mA: milliampere; Ω: ohm
    kcal: kilocalorie; kJ: kilojoule; mmHg mm~Hg: millimeter-ofhg; hPa: hectopascal; kPa: kilopascal
    mmol/L: millimole-per-liter
""")
PERIODS = ("hour", "day", "week", "month", "year")
CURRENCY_SIGNS = table("""
    $ US$: USD; €: EUR; £: GBP; ¥: JPY; ₹: INR; ₩: KRW; ₽: RUB; ₺: TRY; ₱: PHP; ₦: NGN; ₪: ILS; ₫: VND
    ฿: THB; ₴: UAH; C$ CA$: CAD; A$ AU$: AUD; NZ$: NZD; HK$: HKD; S$: SGD; R$: BRL; MX$: MXN; CN¥: CNY
""")
# Not all of ISO 4217, since many codes are also words: ALL, CUP, TOP, TRY.
CURRENCY_CODES = """
    AED ARS AUD BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR JPY KES KRW MXN MYR NGN NOK
    NZD PKR PLN RUB SAR SEK SGD THB TWD UAH USD VND ZAR
"""
# Each of these knows the abbreviations of its own region's zones. The first to have one decides.
ZONE_LOCALES = ("en_US", "en_GB", "en_IN", "en_AU", "en_CA")


def month_names(code: str, width: str = "wide") -> list[str]:
    names = dates.get_month_names(width, locale=code)  # pyright: ignore[reportArgumentType]
    return [names[month].rstrip(".") for month in range(1, 13)]


def day_names(code: str, width: str = "wide") -> list[str]:
    names = dates.get_day_names(width, locale=code)  # pyright: ignore[reportArgumentType]
    return [names[day].rstrip(".") for day in range(7)]


def unit_names(code: str, symbols: dict[str, str]) -> Forms:
    return {symbol: (_unit(code, unit, 1), _unit(code, unit, 2)) for symbol, unit in symbols.items()}


@cache
def _unit(code: str, unit: str, count: int) -> str:
    unit, _, per = unit.partition("/")
    if per:
        text = units.format_compound_unit(count, unit, denominator_unit=per, locale=code)
    else:
        text = units.format_unit(count, unit, locale=code)
    return " ".join(str(text).split()[1:])


def currency_names(code: str) -> Forms:
    return {
        currency: (numbers.get_currency_name(currency, 1, code), numbers.get_currency_name(currency, 2, code))
        for currency in (*CURRENCY_CODES.split(), *CURRENCY_SIGNS.values())
    }


def zone_names(code: str) -> dict[str, str]:
    """By abbreviation, such as PST."""
    own, found = Locale.parse(code), {"UTC": "U T C", "GMT": "G M T"}
    for locale in (own, *map(Locale.parse, ZONE_LOCALES)):
        for zone, names in locale.meta_zones.items():
            for variant, short in names.get("short", {}).items():
                long = own.meta_zones.get(zone, {}).get("long", {}).get(variant)
                if long and short.isalpha():
                    found.setdefault(short, long)
    return found
