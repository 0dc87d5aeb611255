"""Words in capitals: Roman numerals, initialisms that are spelled, and words that are only loud."""

import regex

from ...rules import END, Match, Rule, one_of, preceded
from ..language import Language, roman
from ..tables import word_set

_ROMAN = rf"(?=[IVXL])L?X{{0,3}}(?:IX|IV|V?I{{0,3}})(?<![^IVXL]|\bL){END}(?!'(?!s)\w|-\d)"  # not "I'm"
_COUNTED = one_of("""
    Act Annex Appendix Article Book Bowl Category Chapter Class Division Episode Grade Level Part Phase
    Schedule Section Series Stage Step Tier Title Type Volume War Mark
""")
_RULER = one_of("King Queen Pope Emperor Empress Tsar Prince")
_REGNAL_NAME = one_of("Charles Edward Elizabeth George Henry James Louis Napoleon Philip Richard William")

# Three capitals or fewer are spelled unless they are here. So are longer runs that cannot be pronounced.
SHORT_WORDS = word_set("""
    am an as at be by do go he hi if in is me my no of oh ok on or pm so to up we ace act add age ago aid
    air all and any app are arm art ask bad bag ban bar bed big bin bit box boy bug bus but buy bye can cap
    car cat cup cut day did die dog don dry due eat egg end eye fan far fat fax fee few fit fix flu fly fog
    for fun gap gas get gif got gym had has hat her hey him his hit hot how ice its jam job joy key kid kit
    lab lan law lay led leg let lid lie log lot low man map max may men mid min mix mom net new nor not now
    nut odd off oil old one opt our out owe own pan par pay pen per pet pie pin pop pro put ram ran raw red
    rid rom row run sad sat saw say sea see set she sim sit six sky son sum sun tab tag tap tax tea ten the
    tip ton too top toy try two use van via vin war was way web wet who why win won wow yay yes yet you zip
""")
# These could be pronounced, and are not.
INITIALISMS = word_set("AARP ACLU ADHD EFTS ESTA IMEI IRCC NCAA UCLA USAA USDA USPS UUID YMCA EEOC OEMS")
_ONSET = one_of("""
    [B-DF-HJ-NP-TV-XZ] [BCFGPS]L [BCDFGPTW]R [CPSTW]H S[CKMNPQTW] S[CPT]R SPL SCH [CST]HR [DT]W KN
""")
_CODA = one_of("""
    [B-DF-HJ-NP-TV-XZ] [LR][B-DF-GK-NPT] N[CDGKT] M[BNP] [CFPSX]T S[KPM] CK G[HN] GHT [LNRT]?[CPST]H W[DLN] FF
    SS ZZ RST MPT RLD
""")
_VOWELS = "[AEIOUY]{1,3}"
_PRONOUNCEABLE = regex.compile(rf"{_ONSET}?{_VOWELS}(?:[^AEIOUY]{{1,4}}{_VOWELS})*{_CODA}?S?")


def rules(language: Language) -> list[Rule]:
    def cardinal(match: Match) -> str:
        return language.cardinal(roman(match[0]))

    def ordinal(match: Match) -> str:
        return f"the {language.ordinal(roman(match[0]))}"

    name = r"\p{Lu}\p{Ll}{2,20}"
    return [
        Rule(rf"(?!X\b){_ROMAN}", cardinal, after=rf"\b{_COUNTED} "),  # Part I, but not "the part I need"
        Rule(
            rf"(?=[IVX]{{2}}){_ROMAN}", cardinal, after=rf"\b(?i:{_COUNTED}) |\b[IVX]{{1,4}} (?:and|or|to) "
        ),
        Rule(_ROMAN, ordinal, after=rf"\b{_RULER} (?:{name} ){{1,2}}"),  # King Charles I
        Rule(rf"(?![IX]\b){_ROMAN}", ordinal, after=rf"\b{_REGNAL_NAME} "),  # Henry VIII
        Rule(rf"III?{END}", ordinal, after=rf"\b(?:Mr|Dr|Rev)\.? (?:{name} ){{1,3}}"),
        Rule(rf"(?<![\w-])(?:III?|VIII?|XIII?){END}", cardinal),  # Unlike IV, these are nothing else.
    ]


def last_rules(language: Language) -> list[Rule]:
    return [Rule(r"(?<![\p{L}'])(?P<letters>[A-Z]{2,8})(?P<plural>'?s)?(?![\p{L}]|'[A-Z])", _initialism)]


def _initialism(match: Match) -> str | None:
    letters = match["letters"]
    if letters in ("IT", "US"):
        is_spelled = not preceded(match, r"\b[A-Z']{2,20} ")
    elif len(letters) <= 3:
        is_spelled = letters.lower() not in SHORT_WORDS
    else:
        is_spelled = letters in INITIALISMS or not _PRONOUNCEABLE.fullmatch(letters)
    return " ".join(letters) + "'s" * bool(match["plural"]) if is_spelled else None
