"""Symbols that no other rule has taken."""

import unicodedata
from functools import partial

from ..languages.language import Language
from ..marks import NO, YES
from ..rules import LETTER, Match, Rule, any_of, one_of, preceded
from .numbers import power

# After one of these, an arrow or a > leads from one menu to the next.
_MENU = one_of("""
    settings menu open go~to tap click select choose navigate under accounts? profile tab app paramètres
    ajustes einstellungen
""")
_DIAL = one_of("dial dialing press call composez marque")


def keys(language: Language) -> list[Rule]:
    """What is to be typed: *67, 1234# or one of !@#$%."""

    def on_keypad(match: Match) -> str:
        return " ".join(language.words["hash"] if key == "#" else language.spell(key) for key in match[0])

    return [
        Rule(r"\*#?\d{1,4}#?(?!\d)|\d{2,8}#", on_keypad, after=rf"\b(?i:{_DIAL}|enter|use|or) "),
        Rule(r"#\d{1,4}#?(?!\d)", on_keypad, after=rf"\b(?i:{_DIAL}) "),
        Rule(r"(?<![^ (])(?=[!?]*[@#$%^&])[!@#$%^&*?]{4,12}", lambda m: ", ".join(map(language.spell, m[0]))),
    ]


def rules(language: Language) -> list[Rule]:
    words, symbols, cues = language.words, language.symbols, language.cues
    in_menu = rf"\b(?i:{_MENU})\b[^.!?]*"
    return [
        Rule(r"\^\(?(?P<power>-?\d{1,4})(?<!\^[23])(?!\.?\d)\)?", lambda m: power(language, m["power"])),
        Rule(r"\*\*(?=\d)", words["power"], after=r"\d"),
        Rule(r"\^(?=[a-z(])", words["power"], after=r"[\w)]"),
        Rule(r"(?![²³](?![⁰¹²³⁴-⁹]))⁻?[⁰¹²³⁴-⁹]{1,4}", partial(_superscript, language)),
        Rule(r"->|=>|→", lambda match: "," if preceded(match, in_menu) else words["to"]),
        Rule(any_of(symbols.keys() - {"<", ">"}), lambda match: symbols[match[0]]),
        Rule(r"[xX](?= ?[$€£]?\d)", words["times"], after=r"\d ?"),  # 2 x $5
        Rule(r"x(?!\w)|\*(?=\d)", words["times"], after=r"\d"),  # 2x, 2*3
        Rule(r"\*(?= )", words["times"], after=r"\d "),
        Rule(r"x(?=\d\d?\b)", words["times"], after=r"[ (]"),  # Tea x2
        Rule(r"#(?= ?\d)", words["number"]),
        Rule(r"#(?=[ .,:])", words["number"], after=rf"\b(?i:{cues.numbered}|{cues.code}) "),
        Rule(r"#(?=[ .,)])", words["hash"], after=r"[ (\d]"),
        Rule(r"\*(?=[ .,)])", words["star"], after=r"[ (]"),
        Rule(r"~(?= ?[$€£]?-?\.?\d)", words["about"]),
        Rule(
            "⋆+",
            lambda m: f"{language.cardinal(len(m[0])) if len(m[0]) > 1 else ''} {words['stars']}".strip(),
        ),
        Rule(
            r"[-_](?= (?:key|sign|or|and|in)\b|[.,] )", lambda m: language.spell(m[0]), r"\b(?i:the|use|or) "
        ),
        Rule(YES, words["yes"]),
        Rule(NO, words["no"]),
        Rule(r":(?=\d)", words["ratio"], after=r"\d"),
        Rule(r"\.(?=\d)", words["point"], after=r"\d"),
        # Settings > Wi-Fi
        Rule(r""">(?= ?["']?i?\p{Lu})""", ",", after=rf"""{LETTER}[\w)]["']? ?(?<!<[^ ]{{1,40}})"""),
        Rule(r">(?! ?[$€£]?\d)", ",", after=rf"{in_menu}{LETTER}{{2}} "),
        # These two leave alone what looks like a tag.
        Rule(rf"<(?![=/]|{LETTER}[^ ]{{0,40}}>)", symbols["<"]),
        Rule(">", symbols[">"], after=r"(?<!<[^ ]{1,40})"),
    ]


def _superscript(language: Language, match: Match) -> str:
    return power(language, unicodedata.normalize("NFKC", match[0]).replace("−", "-"))
