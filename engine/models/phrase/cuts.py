"""Where to cut a stream of words into phrases. Cuts depend on the words alone, never on timing."""

from ....common.sentences import ends_clause, ends_sentence

MIN_CLAUSE_WORDS = 3  # A shorter clause sounds clipped on its own.
LONG_PHRASE_WORDS = 14  # From here on, a phrase ends before a word that usually starts a clause.
MAX_PHRASE_WORDS = 28
MAX_PHRASE_CHARACTERS = 300
MAX_USUAL_WORD = 40  # characters
MAX_PHRASE_DIGITS = 30  # A digit takes as long to say as a word.
CLAUSE_STARTERS = frozenset(
    {"and", "because", "but", "if", "or", "so", "that", "when", "where", "which", "while"}
    | {"car", "donc", "et", "mais", "ou", "parce", "quand", "que", "qui", "si"}
)


def cut_before(phrase: list[str], word: str) -> bool:
    return len(phrase) >= LONG_PHRASE_WORDS and word in CLAUSE_STARTERS


def is_outsized(phrase: list[str]) -> bool:
    return max(map(len, phrase)) > MAX_USUAL_WORD


def cut_after(phrase: list[str]) -> bool:
    return (
        ends_sentence(phrase[-1])
        or (ends_clause(phrase[-1]) and len(phrase) >= MIN_CLAUSE_WORDS)
        or len(phrase) >= MAX_PHRASE_WORDS
        or sum(map(len, phrase)) >= MAX_PHRASE_CHARACTERS
        or sum(map(str.isdigit, "".join(phrase))) >= MAX_PHRASE_DIGITS
    )
