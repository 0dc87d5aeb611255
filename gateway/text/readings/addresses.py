"""Addresses of mailboxes, sites, machines and files."""

from functools import partial

import regex

from ..languages.language import Language
from ..marks import MASK
from ..rules import END, LETTER, Match, Rule, one_of

_DOMAIN = one_of(
    "com org net edu gov io ai co app dev info eu fr uk ca ch be de es mx at au in nz us me tv ly local"
)
_FILE_TYPE = one_of(
    "pdf docx? xlsx? pptx? csv txt png jpe?g gif zip exe msi dmg json xml ya?ml html? log ini mp[34] py js"
)
_HOST = r"(?:[\w-]{1,63}\.){1,6}"
_BYTE = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_PATH = r"(?:[/:?#][^ ]{0,400}[\w/]|/)?"


def rules(language: Language) -> list[Rule]:
    read = partial(_address, language)
    site = rf"https?://[\w.-]{{0,200}}\w|www\.{_HOST}\w+|(?<![\w.-]){_HOST}{_DOMAIN}{END}|localhost(?=:\d)"
    return [
        Rule(rf"(?<![\w.+-])[\w.+{MASK}-]{{1,64}}@{_HOST}\w{{2,24}}", read),
        Rule(rf"(?:{site}){_PATH}", read),
        Rule(rf"(?<![\w.]){_BYTE}(?:\.{_BYTE}){{3}}(?!\.?\d){_PATH}", read),
        Rule(rf"(?<![\w.])(?:[\w-]{{1,60}}(?:\.[\w-]{{1,30}}){{0,3}})?\.{_FILE_TYPE}{END}", read),
        Rule(r"(?<!\w)(?:[A-Z]:|\\|%\w{1,20}%)(?:\\[\w.$-]{0,60}\w){1,12}", read),
        Rule(r"(?<![^ (\"])~?(?:/[\w.-]{0,60}\w){2,12}", read),
    ]


def _address(language: Language, match: Match) -> str:
    address = (
        regex.sub(r"^https?://", "", match[0]).rstrip("/").replace("www.", "w w w.").replace(MASK, "***")
    )
    words = []
    for part in regex.findall(rf"(?<=\w):(?=\d{{2,5}}(?:/|$))|\p{{Lu}}?\p{{Ll}}+|{LETTER}+|\S", address):
        if not part.isalpha():
            words.append(language.spell(part) if part.isdecimal() or part in language.marks else "")
        else:  # Two or three letters with no vowel cannot be a word.
            words.append(
                language.spell(part)
                if regex.fullmatch(r"(?i:[b-df-hj-np-tv-xz]{2,4}|io|ai|uk)", part)
                else part
            )
    return " ".join(filter(None, words))
