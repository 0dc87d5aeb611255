"""SSML's `say-as` and `sub`, and the `spell` tag of other services."""

from functools import partial

import regex

from ..languages.language import Language
from ..rules import Match, Rule
from .tags import ATTRIBUTES, attributes

SPELLED = ("characters", "character", "spell-out", "digits", "verbatim", "letters", "number_digit")
_CONTENT = r"(?P<content>[^<>]{0,200})"
_DATE_FIELD = regex.compile(r"\d{1,4}")


def rules(language: Language | None) -> list[Rule]:
    return [
        Rule(rf"<sub(?P<attributes>{ATTRIBUTES})>{_CONTENT}</sub>", _substitute),
        Rule(rf"<say-as(?P<attributes>{ATTRIBUTES})>{_CONTENT}</say-as>", partial(_say_as, language)),
        Rule(rf"<spell>{_CONTENT}</spell>", lambda match: _spell(language, match["content"])),
    ]


def _substitute(match: Match) -> str | None:
    return attributes(match["attributes"]).get("alias")


def _say_as(language: Language | None, match: Match) -> str:
    """Any other kind, such as a time or a price, is read as it would be without the tag."""
    given, text = attributes(match["attributes"]), match["content"].strip()
    kind = given.get("interpret-as", "").lower()
    if kind in SPELLED or (kind == "telephone" and not regex.search(r"\p{L}", text)):
        return _spell(language, text)
    if kind in ("expletive", "bleep"):
        return ""
    if language is None:
        return text
    if kind in ("cardinal", "number") and regex.fullmatch(language.number_pattern, text):
        return language.number(text)
    if kind == "ordinal" and regex.fullmatch(r"[0-9]{1,9}", text):
        return language.ordinal(int(text))
    if kind == "fraction" and (parts := regex.fullmatch(r"(\d{1,4})/([2-9]|[1-9]\d{1,3})", text)):
        return language.fraction(int(parts[1]), int(parts[2]), after_whole=False)
    return _date(language, text, given.get("format", "").lower()) if kind == "date" else text


def _date(language: Language, text: str, format: str) -> str:
    order, numbers = list(dict.fromkeys(regex.findall("[dmy]", format))), _DATE_FIELD.findall(text)
    if len(order) != len(numbers) or regex.search(r"\p{L}", text):
        return text
    fields = dict(zip(order, numbers, strict=True))
    if not (1 <= int(fields.get("d", 0)) <= 31 and 1 <= int(fields.get("m", 0)) <= 12):
        return text
    return language.date(int(fields["d"]), int(fields["m"]), fields.get("y"))


def _spell(language: Language | None, text: str) -> str:
    """Spaces, hyphens and brackets part its groups."""
    groups = regex.findall(r"^-(?=\d)|[^\s()-]+", text)
    return ", ".join(language.spell(group) if language else " ".join(group.upper()) for group in groups)
