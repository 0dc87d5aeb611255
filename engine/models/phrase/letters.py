"""Tells espeak-ng which lone A is a letter, and which is the article."""

import re

_DIGIT = "(?:zero|one|two|three|four|five|six|seven|eight|nine)"
# How a code goes on after an A, and "A five dollar fee" does not.
_SPELLING = re.compile(rf"(?:{_DIGIT} )?[A-Z]\b(?![-'])|{_DIGIT}(?:[,.]|$| {_DIGIT}\b(?!-))")


def mark_letters(words: list[str]) -> list[str]:
    """espeak reads a lone A as the article unless a hyphen follows. It is one only at a clause's start."""

    def is_article(index: int) -> bool:
        starts_clause = index == 0 or words[index - 1].endswith((",", "."))
        return starts_clause and not _SPELLING.match(" ".join(words[index + 1 : index + 3]))

    return ["A-" if word == "A" and not is_article(index) else word for index, word in enumerate(words)]
