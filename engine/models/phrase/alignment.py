"""Finds each word among the phonemes of a phrase."""

from difflib import SequenceMatcher

NOT_SOUNDS = frozenset(" .,;:!?ˈˌ")


def word_spans(phrase: list[str], words: list[list[str]]) -> list[tuple[int, int]]:
    """For each word's phonemes, the range of `phrase` that says them. Ranges are in order and do not overlap.

    Counting spaces would not do: espeak joins "of the" into one word and says "42" as two. A word also
    sounds a little different alone and in context, so the match is approximate.
    """
    heard = [index for index, phoneme in enumerate(phrase) if phoneme not in NOT_SOUNDS]
    expected = [
        (owner, sound) for owner, word in enumerate(words) for sound in word if sound not in NOT_SOUNDS
    ]
    matcher = SequenceMatcher(
        None, [sound for _, sound in expected], [phrase[i] for i in heard], autojunk=False
    )

    found: list[list[int]] = [[] for _ in words]
    for _, first, last, start, stop in matcher.get_opcodes():
        for position in range(start, stop) if expected else ():
            if last > first:
                source = first + (position - start) * (last - first) // (stop - start)
            else:  # An extra sound belongs to the word before, unless a space parts them.
                parted = position == 0 or " " in phrase[heard[max(start - 1, 0)] : heard[position]]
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
