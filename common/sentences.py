"""Tells from one word whether it ends a sentence or a clause, in English and French."""

import re

CLOSERS = "\"'”’»)]*_"
# Abbreviations that are followed by more of the sentence, and initials.
_ABBREVIATION = re.compile(r"\W*(?:(?i:mrs?|ms|dr|prof|st|mt|vs|mme|mlle|e\.g|i\.e)|(?:[A-Z]\.)*[A-HJ-Z])\.")


def ends_sentence(word: str) -> bool:
    word = word.rstrip(CLOSERS)
    return word.endswith((".", "!", "?", "…")) and not _ABBREVIATION.fullmatch(word)


def ends_clause(word: str) -> bool:
    return word.rstrip(CLOSERS).endswith((",", ";", "—"))
