"""Abbreviations from a language's tables, and initials. Their full stops end no sentence by mistake."""

from collections.abc import Mapping

from ..languages.language import DOT, NEXT, Language
from ..rules import Match, Rule, any_of, preceded


def rules(language: Language) -> list[Rule]:
    tables = language.abbreviations
    return [
        _rule(language, tables.titles, r"\.?(?= (?:\p{Lu}|and |& |de |von |van ))", before_name=True),
        _rule(language, tables.numbered, r"\.?(?=:? ?#? ?\d| [A-Z](?:-?\d|\b(?<!I|A)))"),
        _rule(language, tables.leading, r"\.?"),
        _rule(language, tables.others, DOT),
        Rule(rf"(?<![\w.'-])(?P<letter>\p{{Lu}})(?P<dot>\.){NEXT}", lambda match: _initial(language, match)),
    ]


def _rule(language: Language, table: Mapping[str, str], rest: str, before_name: bool = False) -> Rule:
    readings = dict(table)
    for key, words in table.items():
        if key[0].islower():
            readings.setdefault(key[0].upper() + key[1:], words[0].upper() + words[1:])
    dotted = {key[:-1]: words for key, words in readings.items() if key.endswith(".")}
    others = [key for key in readings if not key.endswith(".")]

    def read(match: Match) -> str | None:
        if (
            before_name
            and match["name"] in language.abbreviations.others
            and preceded(match, r"\p{Lu}\p{Ll}+,? ")
        ):
            return None  # It follows a name, as "Sr." may.
        return (readings.get(match["name"]) or dotted[match["name"]]) + language.stop(match)

    name = rf"(?P<name>{any_of(dotted)}(?=\.)|{any_of(others)}(?:(?<=[/°º])|(?![^\W\d_]|['-]\p{{L}})))"
    return Rule(rf"(?<![\w.'/-]){name}{rest}", read)


def _initial(language: Language, match: Match) -> str | None:
    """In "Plan B. Pay now" the stop is the sentence's, and in "John B. Lee" it is not."""
    is_label = preceded(match, rf"\b(?i:{language.cues.lettered}) |\d ?")
    return None if is_label or language.stop(match, among_names=True) else match["letter"]
