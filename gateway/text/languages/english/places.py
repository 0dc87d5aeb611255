"""Street addresses, states and the numbers of rooms and seats."""

from functools import partial

import regex

from ...rules import END, Match, Rule, any_of, one_of, preceded
from ..language import DOT, NEXT, NUMBER_END, Language
from ..tables import table, word_set

STREETS = table("""
    St: Street; Dr: Drive; Ave Av: Avenue; Blvd: Boulevard; Rd: Road; Ln: Lane; Ct: Court; Pl: Place
    Pkwy: Parkway; Hwy: Highway; Fwy: Freeway; Expy: Expressway; Sq: Square; Ter Terr: Terrace; Cir: Circle
    Trl: Trail; Cres: Crescent; Plz: Plaza; Ctr: Center
""")
BEFORE_NAMES = {"St": "Saint", "Dr": "Doctor"}
SAINTS = word_set("""
    Andrew Andrews Anne Anthony Augustine Catherine Charles Clair Cloud Croix David Elizabeth Francis George
    James John Johns Joseph Jude Kitts Lawrence Louis Lucia Luke Mark Martin Mary Michael Patrick Paul Peter
    Petersburg Regis Thomas Vincent
""")
DIRECTIONS = table(
    "N: North; S: South; E: East; W: West; NE: Northeast; NW: Northwest; SE: Southeast; SW: Southwest"
)
STATES = table("""
    AL: Alabama; AK: Alaska; AZ: Arizona; AR: Arkansas; CA: California; CO: Colorado; CT: Connecticut
    DE: Delaware; FL: Florida; GA: Georgia; HI: Hawaii; ID: Idaho; IL: Illinois; IN: Indiana; IA: Iowa
    KS: Kansas; KY: Kentucky; LA: Louisiana; ME: Maine; MD: Maryland; MA: Massachusetts; MI: Michigan
    MN: Minnesota; MS: Mississippi; MO: Missouri; MT: Montana; NE: Nebraska; NV: Nevada; NH: New Hampshire
    NJ: New Jersey; NM: New Mexico; NY: New York; NC: North Carolina; ND: North Dakota; OH: Ohio; OK: Oklahoma
    OR: Oregon; PA: Pennsylvania; RI: Rhode Island; SC: South Carolina; SD: South Dakota; TN: Tennessee
    TX: Texas; UT: Utah; VT: Vermont; VA: Virginia; WA: Washington; WV: West Virginia; WI: Wisconsin
    WY: Wyoming; PR: Puerto Rico; DC: D C
""")
PROVINCES = table("""
    AB: Alberta; BC: British Columbia; MB: Manitoba; NB: New Brunswick; NL: Newfoundland and Labrador
    NS: Nova Scotia; ON: Ontario; PE: Prince Edward Island; QC: Quebec; SK: Saskatchewan
""")
# After a name and a comma, each of these is as often a word, a degree or another place. They need a ZIP code.
AMBIGUOUS_STATES = word_set("AR CA CT DC DE HI ID IN LA MA MD ME MI MS MT ND OH OK OR PA PR SD VA WA")
ADDRESS_WORDS = word_set("Apt Apartment Suite Ste Unit Floor Fl Room Building Bldg")

_STREET = any_of([*STREETS, *STREETS.values(), "Way", "Broadway"])
_NAME = r"(?:\p{Lu}[\p{L}'.]{0,20}|\d{1,3}(?:st|nd|rd|th))"
_HOUSE = r"\b\d{1,5}[A-Z]? "
# Not "3 PM Dr. Lee" or "May 5th Dr. Lee".
_ADDRESS = rf"{_HOUSE}(?:{_NAME} ){{1,4}}(?<![AP]M |[A-Z]T |\. |day )|(?<!\p{{Lu}}\w+ )\b\d+(?:st|nd|rd|th) "
_CITY = r"\p{Lu}\p{Ll}{2,20}"
_ROOM = one_of(
    r"seats? room rm\.? apt\.? apartment flat gate unit suite ste\.? platform row size route highway exit"
)


def rules(language: Language) -> list[Rule]:
    return [*_streets(language), *_regions(language)]


def _streets(language: Language) -> list[Rule]:
    in_pairs, direction = partial(_in_pairs, language), rf"(?P<name>{any_of(DIRECTIONS)})"
    number, before_street = (
        r"(?P<digits>\d{1,5})(?P<letter>[A-Z])?",
        rf"(?= (?:{_NAME} ){{0,4}}{_STREET}{END})",
    )
    not_counted = rf"(?![%-]|(?<=\d) (?:{language.cues.counted}|{any_of(language.units)}{END}))"
    earlier_rooms = r"(?:\d\d?[A-Z](?:-|(?:,| and|, and| or| to) )){0,4}"

    def in_full(match: Match) -> str:
        return (DIRECTIONS | STREETS)[match["name"]] + language.stop(match)

    return [
        Rule(rf"(?<![\w.,:/$]){number}{before_street}", in_pairs),
        Rule(
            rf"{number}{NUMBER_END}{not_counted}",
            in_pairs,
            rf"\b(?i:{_ROOM})(?:[:,]| is(?= \d\d?[A-Z]))? #?{earlier_rooms}",
        ),
        Rule(rf"{direction}\.?{before_street}", in_full, after=_HOUSE),  # 450 W. 33rd St.
        Rule(rf"{direction}{END}(?![-']){DOT}", in_full, after=rf"{_NAME} {_STREET}\.? "),  # Oak Ave. NW
        Rule(rf"(?P<name>St|Dr){END}(?P<dot>\.)?{NEXT}", partial(_street_or_title, language)),
        Rule(rf"(?P<name>{any_of(STREETS)}){END}{DOT}", in_full, after=rf"{_NAME} "),
    ]


def _regions(language: Language) -> list[Rule]:
    state, clear_state = any_of(STATES), any_of(STATES.keys() - AMBIGUOUS_STATES)
    zip_code = rf"(?P<zip>\d{{5}}(?:-\d{{4}})?){NUMBER_END}(?! {language.cues.counted})"
    in_city = rf"\b(?:in|from|near|left|at|of) (?:{_CITY} ){{0,2}}{_CITY}, "
    # Canada's and Britain's
    postcode = r"(?P<outer>[A-Z]\d[A-Z]|[A-Z]{1,2}\d[A-Z\d]?) (?P<inner>\d[A-Z]\d|\d(?![AP]M)[A-Z]{2})"

    def in_full(match: Match) -> str:
        return (STATES | PROVINCES)[match[0]]

    return [
        Rule(rf"(?P<state>{state}),? {zip_code}", partial(_zip, language), after=rf"(?:{_CITY},?|,) "),
        Rule(rf"{any_of(PROVINCES)}(?= [A-Z]\d[A-Z])", in_full),
        Rule(rf"{clear_state}{END}(?![-/&])", in_full, after=rf"{_CITY}, "),
        Rule(rf"(?!ID|OK|OR|IN){state}{END}(?![-/&])", in_full, after=in_city),
        Rule(
            rf"(?<!\w){postcode}{END}",
            lambda m: {"outer": f"{language.spell(m['outer'])},", "inner": language.spell(m["inner"])},
        ),
    ]


def _in_pairs(language: Language, match: Match) -> str:
    """221 is two twenty-one, and 1600 sixteen hundred."""
    digits = match["digits"]
    if len(digits) > 4 or digits.startswith("0"):
        words = language.spell(digits)
    else:
        words = (
            language.year(digits) if int(digits) % 1000 > 9 or len(digits) == 3 else language.number(digits)
        )
    return f"{words} {match['letter'] or ''}".strip()


def _street_or_title(language: Language, match: Match) -> str:
    """The next word tells "Call Dr. Lee" from "Elm Dr. today". After a house's number it is a street."""
    name, word = match["name"], regex.match(r"\p{Lu}\p{L}*\.?", match["next"] or "")
    is_initial = word and len(word[0]) == 2 and word[0][1] == "."
    others = (language.sentence_starters, ADDRESS_WORDS, DIRECTIONS)
    is_before_name = is_initial or (word and not any(word[0].rstrip(".") in each for each in others))
    # After a name, only a known saint makes "St." a title: "Main St. Pharmacy".
    is_after_street = preceded(
        match, rf"{_ADDRESS}|\b(?:on|off|along|onto) (?:{_NAME} ){{1,2}}(?<!day |\. )"
    ) or (name == "St" and word and word[0].rstrip(".") not in SAINTS and preceded(match, rf"\w {_CITY} "))
    if is_before_name and not is_after_street:
        return BEFORE_NAMES[name]
    is_street = name == "St" or preceded(match, rf"{_NAME} (?<!\. )")
    return (STREETS if is_street else BEFORE_NAMES)[name] + language.stop(match)


def _zip(language: Language, match: Match) -> dict[str, str]:
    return {
        "state": f"{STATES[match['state']]},",
        "zip": ", ".join(map(language.spell, match["zip"].split("-"))),
    }
