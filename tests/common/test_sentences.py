"""Which words end a sentence."""

import pytest

from voxtick.common.sentences import ends_sentence


@pytest.mark.parametrize("word", ["done.", "really?", 'said."', "wait…", "I.", "42.", "好。", "है।", "نعم؟"])
def test_sentence_ends(word):
    assert ends_sentence(word)


@pytest.mark.parametrize("word", ["and", "Dr.", "(Mrs.", "J.", "U.S.", "e.g.", "3.5", "so,"])
def test_not_sentence_ends(word):
    assert not ends_sentence(word)
