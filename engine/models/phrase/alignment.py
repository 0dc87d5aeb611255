"""Finds each word among the phonemes of a phrase."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate

from rapidfuzz.distance import Levenshtein

NOT_SOUNDS = frozenset(" .,;:!?ˈˌ")
MAX_SOUNDS_MATCHED_CLOSELY = 250


def word_spans(phrase: list[str], words: list[list[str]]) -> list[tuple[int, int]]:
    """For each word's phonemes, the range of `phrase` that says them. Ranges are in order and do not overlap.

    Counting spaces would not do: espeak joins "of the" into one word and says "42" as two. A word also
    sounds a little different alone and in context, so the match is approximate.
    """
    heard = [index for index, phoneme in enumerate(phrase) if phoneme not in NOT_SOUNDS]
    expected = [
        (owner, sound) for owner, word in enumerate(words) for sound in word if sound not in NOT_SOUNDS
    ]
    edits = _edits([sound for _, sound in expected], [phrase[index] for index in heard])
    spaces = list(accumulate(phoneme == " " for phoneme in phrase))

    found: list[list[int]] = [[] for _ in words]
    for _, first, last, start, stop in edits:
        for position in range(start, stop) if expected else ():
            if last > first:
                source = first + (position - start) * (last - first) // (stop - start)
            else:  # An extra sound belongs to the word before, unless a space parts them.
                parted = position == 0 or spaces[heard[position]] > spaces[heard[max(start - 1, 0)]]
                source = min(first, len(expected) - 1) if parted else max(first - 1, 0)
            found[expected[source][0]].append(heard[position])

    spans: list[tuple[int, int]] = []
    end = 0
    for indexes in found:
        if not indexes:
            spans.append((end, end))
            continue
        start = indexes[0]
        if start > end and phrase[start - 1] in "ˈˌ":  # A stress mark takes time too.
            start -= 1
        end = indexes[-1] + 1
        spans.append((start, end))
    return spans


def _edits(expected: list[str], heard: list[str]) -> Sequence[tuple[str, int, int, int, int]]:
    """difflib favours whole stretches, which keeps short words better, but its time can grow as the cube."""
    if max(len(expected), len(heard)) <= MAX_SOUNDS_MATCHED_CLOSELY:
        return SequenceMatcher(None, expected, heard, autojunk=False).get_opcodes()
    return Levenshtein.opcodes(expected, heard).as_list()
