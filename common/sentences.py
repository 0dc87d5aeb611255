"""Tells from one word whether it ends a sentence or a clause, in any script."""

import regex

CLOSERS = "\"'”’»)]*_」』）"
# Abbreviations that are followed by more of the sentence, and initials.
_ABBREVIATION = regex.compile(
    r"\W*(?:(?i:mrs?|ms|dr|prof|sgt|capt|lt|st|mt|vs|mme|mlle|sra|approx|e\.g|i\.e)"
    r"|(?:[A-Z]\.)*[A-HJ-Z])\."
)
_SENTENCE_MARK = regex.compile(r"[\p{Sentence_Terminal}…།]")


def ends_sentence(word: str) -> bool:
    word = word.rstrip(CLOSERS)
    return bool(_SENTENCE_MARK.match(word[-1:])) and not _ABBREVIATION.fullmatch(word)


def ends_clause(word: str) -> bool:
    return word.rstrip(CLOSERS).endswith((",", ";", "—", "،", "؛", "、", "，", "፣"))
