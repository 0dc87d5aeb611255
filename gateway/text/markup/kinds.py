"""The kinds of markup that are recognised across pieces. A client may have any of them read as plain text."""

from functools import lru_cache
from typing import Literal, get_args

from ..languages.language import Language
from ..rules import Rule, RuleSet
from . import asides, blocks, directions, latex, ssml, tags

MarkupKind = Literal[
    "reasoning",
    "tool_calls",
    "scripts",
    "comments",
    "citations",
    "directions",
    "ssml",
    "math",
    "tags",
    "pauses",
]
MARKUP_KINDS: tuple[MarkupKind, ...] = get_args(MarkupKind)
MAX_HELD_CHARACTERS = 1000  # What has not closed by then is text.
MAX_STARTS = 600


@lru_cache(64)
def markup_rules(kept: frozenset[MarkupKind], language: Language | None) -> RuleSet:
    """The scanner finds the pauses."""
    in_order: dict[MarkupKind, list[Rule]] = {
        "reasoning": blocks.REASONING,
        "tool_calls": blocks.TOOL_CALLS + asides.TOOL_CALLS,
        "scripts": blocks.SCRIPTS,
        "comments": asides.COMMENTS,
        "citations": asides.CITATIONS,
        "directions": directions.RULES,
        "ssml": ssml.rules(language),
        "math": latex.RULES,
        "tags": tags.RULES,
    }
    rules = [rule for kind, rules in in_order.items() if kind not in kept for rule in rules]
    starts = r"[<\[({*_$\\`【:;¹²³⁴-⁹]|(?<![a-z])(?:cite|functions)(?=\S)"
    return RuleSet(rules, starts, MAX_STARTS, MAX_HELD_CHARACTERS, spans_gaps=True)
