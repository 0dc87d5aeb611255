"""Where to cut a stream of words into phrases. Cuts depend on the words alone, never on timing."""

import re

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
# For a model that makes each phrase whole, a stream's first phrase has about this many characters. A later
# one may have a base and a share of all that came before, which the listener plays while it is made.
FIRST_PHRASE_CHARACTERS, BASE_CHARACTERS, GROWTH = 20, 12, 0.75
START_CHARACTERS = 80  # After so many, the listener has enough in hand for phrases of the usual length.
EARLY_SHARE = 0.7  # of its limit, from which a phrase ends at a good place
# These belong with the next word, so a cut sounds better before them than after.
LEADING_WORDS = CLAUSE_STARTERS | frozenset(
    re.findall(
        r"\w+",
        """a an the this my your his our their of to in on at by for from with into about before after than as
        i we they he she is are was were will would can could should have has had
        le la les un une des du de à au aux en dans pour par sur avec votre vos
        el los las una del al con para por y su il lo gli di da per e o os um uma do em no na com""",
    )
)


def cut_before(phrase: list[str], word: str) -> bool:
    return len(phrase) >= LONG_PHRASE_WORDS and word in CLAUSE_STARTERS


def cut_short(phrase: list[str], word: str, earlier_characters: int) -> bool:
    """Whether to end the phrase before `word`, so that it is ready by the time that it is needed."""
    if not phrase or earlier_characters >= START_CHARACTERS:
        return False
    if ends_sentence(word) or ends_clause(word):  # A last word would sound odd on its own.
        return False
    share = sum(map(len, phrase)) / max(
        FIRST_PHRASE_CHARACTERS, BASE_CHARACTERS + GROWTH * earlier_characters
    )
    if phrase[-1].lower() in LEADING_WORDS:
        return share >= 2
    return share >= (EARLY_SHARE if word.lower() in LEADING_WORDS else 1)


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
