"""Turns what is to be said into words for a model, with only the punctuation that every model knows."""

import regex

from ...common.sentences import CLOSERS, ends_clause, ends_sentence
from .marks import MASK, NO, YES

MAX_MODEL_WORD = 200  # A longer one goes to the model as several.
PUNCTUATION = ".,;!?\"'"

_ADDRESS = regex.compile(r"@|://|\bwww\.")
# A tool call between two replies leaves no space: "One moment.Your table is ready."
_GLUED_SENTENCE = regex.compile(
    r"""(?<=(?:[\w%)]{2}|\d|^(?=[!?]))[.!?]{1,3}["')]?)(?=\p{Lu}\p{Ll}+(?![^\W_])|\p{Lu}'|(?:[AIÀ]|OK,?)$)"""
)
# Endings that a writer offers: "item(s)", "client(e)", "Kund:innen".
_ENDING = regex.compile(r"(?<=\p{Ll})(?:\((?P<said>e?s)\)|\((?:e|n|en|in|a)\)|[:*](?P<said>in(?:nen)?)\b)")
_RANGE = regex.compile(r"(?<=\d)—+(?=\d)")
_CLAUSE = regex.compile(r"(?<=\w ?)\((\w)\)(?<! \(\d\))")  # of a law, as in "5(a)"
# Kyutai's model was not trained on colons or brackets, so a comma makes their pause.
_PAUSE_MARK = regex.compile(
    r"—+|(?<=\w)--(?=\w)|(?<![^ ])(?:--|[-–·›])(?![^ ])|(?<=\p{L})[,–](?=\p{L})"
    r"|(?<!\d):(?!//)|:(?![\d/])|[()|]"  # not the colon of a time or an address
)
_STRAY_STARS = regex.compile(
    r"(?<!\*)(?!(?<=\d)\*++\d|\*\d+#|(?<![^ ])\*(?![^ ]))\*++"
)  # not those of 2*3 or 2 * 3
_MODEL_FORM = str.maketrans({"–": "-", "−": "-", **dict.fromkeys(f"_[]{{}}\\†‡⋆{MASK}{YES}{NO}", " ")})
_PLAIN_WORD = regex.compile(rf"\p{{L}}[\p{{L}}']{{0,{MAX_MODEL_WORD - 2}}}[.,;!?]?")
_WORD = regex.compile(rf"\S{{1,{MAX_MODEL_WORD}}}")


def part_sentences(text: str) -> str:
    return text if text[:-1].isalpha() or _ADDRESS.search(text) else _GLUED_SENTENCE.sub(" ", text)


def is_punctuation(word: str) -> bool:
    return not word.strip(PUNCTUATION)


def has_pause(word: str) -> bool:
    return word.rstrip(CLOSERS).endswith(".") or ends_sentence(word) or ends_clause(word)


def punctuate(word: str, marks: str) -> str:
    """One pause is enough, and the end of a sentence outweighs a comma."""
    if not (marks.strip("\"'") and has_pause(word)):
        return word + marks
    return word[:-1] + marks if word.endswith(",") and marks[0] != "," else word


def model_words(text: str, keeps_times: bool = False) -> list[str]:
    """Only the first can be punctuation on its own, which then belongs to the text before.

    With `keeps_times`, 14:30 keeps its colon for a model that reads it.
    """
    if _PLAIN_WORD.fullmatch(text):
        return [text]
    text = _CLAUSE.sub(r" \1", _ENDING.sub(r"\g<said>", _RANGE.sub("-", text)))
    text = _STRAY_STARS.sub("", _PAUSE_MARK.sub(" , ", text)).translate(_MODEL_FORM)
    text = text if keeps_times else text.replace(":", " ")
    words: list[str] = []
    for word in _WORD.findall(text):
        if words and is_punctuation(word) and len(words[-1]) < MAX_MODEL_WORD:
            words[-1] = punctuate(words[-1], word)
        elif word.strip("\"'-"):
            words.append(word)
    return words
