"""Abbreviations from a language's tables, and initials. Their full stops end no sentence by mistake."""

from collections.abc import Mapping

from ..languages.language import DOT, NEXT, Language
from ..rules import END, Match, Rule, any_of, preceded


def rules(language: Language) -> list[Rule]:
    tables = language.abbreviations
    return [
        _rule(language, tables.titles, r"\.?(?= (?:\p{Lu}|and |& |de |von |van ))", before_name=True),
        _rule(language, tables.numbered, r"\.?(?=:? ?#? ?\d| [A-Z](?:-?\d|\b(?<!I|A))|(?<=\w{3}\.) \p{Ll})"),
        _rule(language, tables.leading, r"(?:(?<!/\w*)\.)?"),
        _rule(language, tables.others, DOT),
        Rule(  # U.S.
            rf"(?<![\w.])(?P<letters>(?:\p{{Lu}}\.){{1,5}}\p{{Lu}}){END}{DOT}",
            lambda match: match["letters"].replace(".", " ") + language.stop(match, among_names=True),
        ),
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
        # "Sr." may follow a name, and "M." may be a size.
        is_other = match["name"] in language.abbreviations.others and preceded(match, r"\p{Lu}\p{Ll}+,? ")
        is_letter = len(match["name"]) == 1 and preceded(
            match, rf"\b(?i:{language.cues.lettered}) (?<! (?:et|ou) )"
        )
        if before_name and (is_other or is_letter):
            return None
        return (readings.get(match["name"]) or dotted[match["name"]]) + language.stop(match)

    name = rf"(?P<name>{any_of(dotted)}(?=\.)|{any_of(others)}(?:(?<=[/°º])|(?![^\W\d_]|['-]\p{{L}})))"
    return Rule(rf"(?<![\w.'/-]){name}{rest}", read)


def _initial(language: Language, match: Match) -> str | None:
    """In "Plan B. Pay now" the stop is the sentence's, and in "John B. Lee" it is not."""
    is_label = preceded(match, rf"\b(?i:{language.cues.lettered}) |\d ?")
    return None if is_label or language.stop(match, among_names=True) else match["letter"]
