"""The text front end."""

import json
import re
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voxtick.common.errors import RequestError
from voxtick.engine.interface.slots import FRAME_SECONDS, Pause
from voxtick.gateway.settings import Settings
from voxtick.gateway.text.front_end import FrontEnd, Piece
from voxtick.gateway.text.pronunciations import Pronunciations

CASES = json.loads(Path(__file__).with_name("agent_text.json").read_text())
READINGS = [
    (language.strip("[]") if language != "[as written]" else None, *line.replace("\\n", "\n").split("  =>  "))
    for block in Path(__file__).with_name("readings.txt").read_text().strip().split("\n\n")
    for language, *lines in [block.split("\n")]
    for line in lines
]
RESPELLINGS = {
    "SQL": "sequel",
    "New York": "Noo Yawk City",
    "C#": "C sharp",
    "US": "U S",
    "Don": "Dawn",
    "café": "kaffay",
}


def front_end(language=None, respellings=None):
    return FrontEnd(Settings().text_options(language, respellings))


def read(deltas, language=None, respellings=None):
    reader = front_end(language, respellings)
    return [part for delta in deltas for part in reader.feed(delta)] + reader.flush()


def spoken(parts):
    return " ".join(part.spoken for part in parts if isinstance(part, Piece) and part.words)


def written(parts):
    return [part.text for part in parts if isinstance(part, Piece)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_text_as_agents_send_it(case):
    text, language = "".join(case["deltas"]), case.get("language")
    parts = read(case["deltas"], language)
    assert " ".join(re.findall(r"[\w']+", spoken(parts).lower())) == case["spoken"]
    assert spoken(parts) == case.get("exact", spoken(parts))
    pause = sum(part.frames for part in parts if isinstance(part, Pause)) * FRAME_SECONDS
    assert pause == pytest.approx(case.get("pause_s", 0))
    assert written(parts) == re.sub(r"<break[^>]*>", " ", text).split()
    assert read(text, language) == parts
    for cut in range(len(text)):
        assert read([text[:cut], text[cut:]], language) == parts


@pytest.mark.parametrize(("language", "text", "expected"), READINGS)
def test_readings(language, text, expected):
    parts = read([text], language)
    assert (spoken(parts), written(parts)) == (expected, text.split())


FRAGMENTS = sorted(
    {token for _, text, _ in READINGS for token in re.findall(r"\w+|.", text)} | {*RESPELLINGS}
)
FRAGMENTS += ["<break", ' time="1s"', "/>", "</break>", "\r\n", "New", "York"]
TEXTS = st.lists(
    st.sampled_from(FRAGMENTS) | st.just(" ") | st.text(max_size=2) | st.integers(0, 3000).map(str),
    max_size=25,
).map("".join)


@settings(max_examples=600)
@given(TEXTS, st.sampled_from([None, "en", "fr"]), st.data())
def test_every_way_of_cutting_gives_the_same_result_and_every_piece_comes_back(text, language, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    parts = read([text], language, RESPELLINGS)
    assert (
        read([text[start:end] for start, end in pairwise([0, *cuts, None])], language, RESPELLINGS) == parts
    )
    assert read(text, language, RESPELLINGS) == parts
    if "break" not in text:
        assert written(parts) == text.split()
    if language:
        assert not re.search("[0-9]", spoken(parts))


@pytest.mark.parametrize("language", [None, "en", "fr"])
@pytest.mark.parametrize(
    "text", ["The lazy dog. It ran, I think!", "See [the **open `map <b (and", "Pay 42, or $5. At 9:45,"]
)
def test_a_word_goes_on_as_soon_as_it_has_ended(language, text):
    reader = front_end(language, RESPELLINGS)
    for word in text.split():
        assert reader.feed(word) == []
        assert written(reader.feed(" ")) == [word]


@pytest.mark.parametrize("words", ["$5 more", "$5 million.", "New York", "New shoes", "(555) 123-4567"])
def test_a_word_waits_for_the_next_only_if_that_could_change_it(words):
    reader, (first, second) = front_end("en", RESPELLINGS), words.split()
    assert reader.feed(f"{first} ") == []
    assert written(reader.feed(f"{second} ")) == [first, second]


@pytest.mark.parametrize(
    "start", ["<break", '<break time="1', "<break time='1s'", "<a", "[", "](http://x", "```", "【"]
)
def test_what_is_never_closed_swallows_nothing(start):
    assert spoken(front_end("en").feed(f"{start} and the rest ")).endswith("and the rest")


def test_each_piece_gets_its_own_words():
    parts = read(["$5 million by 5 March, call 555 123 4567 in New York"], "en", RESPELLINGS)
    assert [part.spoken for part in parts] == [
        *("five", "million dollars", "by", "the fifth of", "March,", "call"),
        *("five five five,", "one two three,", "four five six seven", "in", "Noo", "Yawk City"),
    ]


@pytest.mark.parametrize(
    ("tag", "frames"),
    [
        ('<break time="2s"/>', 25),
        ("<BREAK TIME = 400MS>", 5),
        ("<break time=“.8s”></break>", 10),
        ('<break time=\\"1,2s\\"\n/>', 15),
        ("<break/>", 6),
        ('<break strength="x-strong"/>', 16),
        ('<break time="1ms"/>', 1),
        ('<break time="0s"/>', 0),
    ],
)
def test_break_tags(tag, frames):
    first, *pauses, last = read(f"a{tag}b")
    assert (first.text, pauses, last.text) == ("a", [Pause(frames)] if frames else [], "b")


def test_pronunciations():
    text = "(SQL), sql's **C#** MySQL no-SQL new\nyork New Yorker US us Don don't CAFE\u0301"
    expected = "sequel, sequel's C sharp MySQL no-sequel Noo Yawk City New Yorker U S us Dawn don't kaffay"
    assert spoken(read([text], None, RESPELLINGS)) == expected


def test_a_clients_pronunciations_add_to_the_servers_and_come_before_numbers():
    server = Settings(language="en", pronunciations=Pronunciations({"K8s": "kates", "SQL": "sequel"}))
    reader = FrontEnd(server.text_options(None, {"sql": "S Q L"}))
    assert spoken(reader.feed("K8s SQL 8", final=True)) == "kates S Q L eight"
    assert spoken(FrontEnd(server.text_options("")).feed("SQL 8", final=True)) == "sequel 8"


def test_a_delta_may_end_in_half_a_surrogate_pair():
    assert written(read(["Hi\ud83d", "\ude42 \ud83d"])) == ["Hi🙂", "\ufffd"]


def test_limits():
    assert [len(word.text) for word in read(["x" * 2000])[0].words] == [200] * 10
    for deltas in (["x"] * 2001, ['<break time="31s"/>']):
        with pytest.raises(RequestError) as error:
            read(deltas)
        assert error.value.code == "limit"


def test_a_terminals_colours_are_not_spoken():
    assert spoken(read(["\x1b[1;31mRed\x1b[0m alert"])) == "Red alert"
