"""No text or dictionary costs more than its size. Work is counted in calls, and memory in bytes."""

import random
import sys
import tracemalloc
from contextlib import suppress
from itertools import pairwise

import pytest
import regex
from support.reading import front_end, read, spoken

from voxtick.common.errors import RequestError
from voxtick.common.turns import finish
from voxtick.gateway.settings import Settings
from voxtick.gateway.text.front_end import FrontEnd
from voxtick.gateway.text.markup import asides
from voxtick.gateway.text.markup.inline import InlineMarks
from voxtick.gateway.text.pronunciations import Pronunciations


def calls_by_step(steps):
    counts = [0]

    def count(frame, event, argument):
        counts[-1] += event in ("call", "c_call")

    sys.setprofile(count)
    try:
        with suppress(RequestError):
            for _ in steps:
                counts.append(0)
    finally:
        sys.setprofile(None)
    return counts


@pytest.mark.parametrize(
    ("text", "respellings"),
    [
        (lambda size: "[" * size, None),
        (lambda size: "7" * size, None),
        (lambda size: "[" * (size // 40), {"[": "[" * 200}),
        (lambda size: "." * size, {". .": "y", "." * 99 + "x": "x"}),
        (lambda size: "<!-- " + "x " * (size // 100), {"x": "1 " * 100}),
        (lambda size: "\ufdfa" * (size // 4), None),
    ],
)
def test_ten_times_the_text_takes_ten_times_the_calls_and_no_step_takes_many(text, respellings):
    small, large = (
        calls_by_step(front_end("en", respellings).read(text(size), final=True)) for size in (200, 1999)
    )
    assert sum(large) < 13 * sum(small)
    assert max(large) < 60_000


@pytest.mark.parametrize("unit", ["<!--\n-->", "\\(x\n\\)"])
def test_edits_that_chain_one_word_to_the_next_are_not_made_again_for_each_word(unit):
    """No gap between two words is free of an edit, so all of them are held."""
    small, large = (sum(calls_by_step(front_end().read(unit * count, final=True))) for count in (8, 80))
    assert large < 13 * small


def test_a_pronunciation_is_limited_in_plain_form():
    for entries, what in [({"\ufdfa" * 96: "x"}, "key has 1728"), ({"x": "\ufdfa" * 12}, "text has 216")]:
        with pytest.raises(RequestError, match=what) as error:
            front_end(None, entries)
        assert error.value.code == "limit"
    of_server = Settings(pronunciations=Pronunciations({"x": "\ufdfa" * 12}))  # Its own file is trusted.
    assert len(spoken(FrontEnd(of_server.text_options()).feed("x", final=True))) > 200


@pytest.mark.parametrize(("text", "respellings"), [("\ufdfa" * 700, None), ("x." * 100, {"x": "y" * 200})])
def test_a_word_is_limited_after_it_has_grown(text, respellings):
    with pytest.raises(RequestError, match="12000 characters"):
        read([text], None, respellings)


def test_a_dictionary_takes_no_more_memory_than_it_counts_for_and_is_made_in_steps_and_once():
    entries = {f"{index:04}" + "é." * 48: "é" * 200 for index in range(300)}
    tracemalloc.start()
    steps = calls_by_step(Pronunciations.of_client(entries, None))
    dictionary = finish(Pronunciations.of_client(entries, None))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * dictionary.bytes < 4 * 2**20
    assert len(steps) > 300
    assert finish(Pronunciations.of_client(dict(entries), None)) is dictionary


def test_the_longest_key_at_each_place_wins():
    def by_trying_all(text, entries):
        places = [token.start() for token in regex.finditer(r"\w+|\S", text)]
        ends = [token.end() for token in regex.finditer(r"\w+|\S", text)]
        found, position = [], 0
        for start in places:
            matches = [end for end in ends if start >= position and text[start:end] in entries]
            if matches:
                found.append((start, position := max(matches)))
        return found

    rng = random.Random(0)

    def phrase(most):
        return " ".join("".join(rng.choices(["a", "ab", ".", "-", " "], k=rng.randint(1, most))).split())

    for _ in range(500):
        entries, text = {phrase(5) or "a": "x" for _ in range(12)}, f"{phrase(30)} "
        edits, undecided = Pronunciations(entries).scan(text, 0, final=False)
        assert [edit[:2] for edit in edits] == by_trying_all(text, entries), (text, entries)
        assert all(one.end <= other.start for one, other in pairwise(edits))
        assert undecided == len(text) or any(key.startswith(text[undecided:]) for key in entries)


@pytest.mark.parametrize("unit", ["*", '{"name":'])
def test_a_pattern_does_not_read_a_long_run_again_from_each_of_its_characters(unit):
    """No call shows work within a pattern. At this length, reading it again would never end."""
    run = "a" + unit * (1_000_000 // len(unit)) + "x"
    if unit == "*":
        assert InlineMarks().strip(run) == run
    else:
        assert regex.search(asides.TOOL_CALLS[-1].pattern, run) is None
