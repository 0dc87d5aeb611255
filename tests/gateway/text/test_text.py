"""The text front end."""

import json
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.reading import front_end, read, spoken, written

from voxtick.common.errors import RequestError
from voxtick.common.sentences import ends_sentence
from voxtick.engine.interface.slots import FRAME_SECONDS, Pause
from voxtick.gateway.settings import Settings
from voxtick.gateway.text.front_end import FrontEnd
from voxtick.gateway.text.markup.kinds import MARKUP_KINDS
from voxtick.gateway.text.pronunciations import Pronunciations
from voxtick.gateway.text.rules import RuleSet

CASES = json.loads(Path(__file__).with_name("agent_text.json").read_text())
KINDS = json.loads(Path(__file__).with_name("kinds.json").read_text())
REPLIES = json.loads(Path(__file__).with_name("replies.json").read_text())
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


@pytest.mark.parametrize("case", KINDS, ids=lambda case: case["kind"])
def test_each_kind_of_reading(case):
    text, language = case["text"], case.get("language", "en")
    parts = read([text], language)
    words = " ".join(re.findall(r"[\w']+", spoken(parts).lower()))

    def pauses_after(phrase):
        return re.search(r"\W+".join(phrase.split()) + " ?[,.]", spoken(parts).lower())

    assert all(f" {phrase}" in f" {words}" for phrase in case.get("has", [])), words
    assert not any(f" {phrase} " in f" {words} " for phrase in case.get("never", [])), words
    assert all(map(pauses_after, case.get("pause_after", [])))
    assert not any(map(pauses_after, case.get("no_pause_after", [])))
    assert (read(text, language), written(parts)) == (parts, text.split())


def test_whole_replies_leave_the_model_only_words_and_punctuation():
    for text in REPLIES:
        parts = read([text], "en")
        assert re.fullmatch(r"""[A-Za-z .,;!?"'-]+""", spoken(parts)), text
        assert written(parts) == re.sub(r"<break[^>]*>", " ", text).split()


FRAGMENTS = sorted(
    {token for _, text, _ in READINGS for token in re.findall(r"\w+|.", text)} | {*RESPELLINGS}
)
FRAGMENTS += [
    "<break",
    ' time="1s"',
    "/>",
    "</break>",
    "\r\n",
    "New",
    "York",
    "[pause",
    "。",
    "<think>",
    "</think>",
]
TEXTS = st.lists(
    st.sampled_from(FRAGMENTS) | st.just(" ") | st.text(max_size=2) | st.integers(0, 3000).map(str),
    max_size=25,
).map("".join)


@settings(max_examples=600)
@given(TEXTS, st.sampled_from([None, "en", "fr", "es", "de"]), st.data())
def test_every_way_of_cutting_gives_the_same_result_and_every_piece_comes_back(text, language, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    parts = read([text], language, RESPELLINGS)
    assert (
        read([text[start:end] for start, end in pairwise([0, *cuts, None])], language, RESPELLINGS) == parts
    )
    assert read(text, language, RESPELLINGS) == parts
    if "break" not in text:
        assert "".join(written(parts)) == "".join(text.split())
    if not re.search(r"break|pause|<#|[。｡！？；、，]", text):
        assert written(parts) == text.split()
    assert not re.search("[\ue000-\uf8ff]", spoken(parts))
    if language:
        assert not re.search("[0-9]", spoken(parts))


@pytest.mark.parametrize("language", [None, "en", "fr", "es", "de"])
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


@pytest.mark.parametrize(
    "start",
    [
        "<",
        "<script",
        "<!--",
        '<a href="x',
        "[f(a=",
        '{"name":',
        "*sighs",
        "[pause",
        "$x",
        r"\(",
        "<spell>",
        "[1,",
    ],
)
def test_what_may_yet_close_waits_for_a_limited_time_and_is_then_spoken(start):
    reader, words = front_end("en"), "and the rest " * 80
    assert spoken(reader.feed(f"{start} {words}")).endswith(words.strip())
    assert spoken(read([f"{start} and the rest"], "en")).endswith("and the rest")


@pytest.mark.parametrize(
    "markup", ["<!-- a b -->", "[f(a=1, b=2)]", r"\( x \)", '<a b="c d">', "*sighs softly*"]
)
def test_nothing_waits_after_markup_has_closed(markup):
    assert written(front_end("en").feed(f"{markup} So ")) == [*markup.split(), "So"]


def test_a_reasoning_block_of_any_length_is_silent_through_flushes_and_holds_nothing():
    reader, thoughts = front_end("en"), "❌ Hmm, $5 and <tool_call> [pause]\n" * 500
    parts = (
        reader.feed(f"<think>{thoughts}")
        + reader.feed("", final=True)
        + reader.feed('<break time="99s"/> so ')
    )
    assert not reader.holds_text
    parts += reader.feed("</think>Yes.", final=True)
    assert spoken(parts) == "Yes."
    assert not any(isinstance(part, Pause) for part in parts)


@pytest.mark.parametrize(
    ("kind", "text", "kept"),
    [
        ("reasoning", "<think>Hmm.</think>", "Hmm"),
        ("tool_calls", "[get_hours()]", "hours"),
        ("scripts", "<style>red</style>", "red"),
        ("comments", "<!-- draft -->", "draft"),
        ("citations", "[2]", "two"),
        ("directions", "*sighs*", "sighs"),
        ("ssml", '<sub alias="">old</sub>', "old"),
        ("math", "$x$", "dollar"),
        ("tags", '<emotion value="calm"/>', "calm"),
        ("pauses", "[pause]", "pause"),
    ],
)
def test_each_kind_of_markup_can_be_kept_on_its_own(kind, text, kept):
    others = set(MARKUP_KINDS) - {kind}
    assert kept not in spoken(read([f"Yes. {text}"], "en", keep_markup=others))
    assert kept in spoken(read([f"Yes. {text}"], "en", keep_markup=[kind]))


def test_scripts_without_spaces_stream_sentence_by_sentence():
    reader = front_end("zh-Hans")
    assert written(reader.feed("你好。今天")) == ["你好。"]
    assert spoken(reader.feed("是3号，对吗？")) == "今天是3号, 对吗?"
    assert reader.ends_sentence
    assert len(written(reader.feed("很好。" * 1000))) == 1000  # far more than a word may have
    assert reader.feed("ठीक है। ") and reader.ends_sentence


def test_an_abbreviation_ends_no_sentence_and_a_spelled_letter_can():
    words = [
        word.text
        for part in read(["Ask Sgt. J. Lee Jr. at 5 p.m. PT for the APR. Go"], "en")
        for word in part.words
    ]
    assert [words[at + 1] for at, word in enumerate(words) if ends_sentence(word)] == ["Go"]


def test_each_speaker_has_the_language_of_their_voice_unless_one_is_asked_for():
    def dialogue(language):
        options = replace(Settings().text_options(language), dialogue=True).for_voices(["en-US", "fr"])
        return spoken(FrontEnd(options).feed("5 [S2] 5 [S1] 5", final=True))

    assert [dialogue(each) for each in (None, "German", "")] == ["five cinq five", "fünf fünf fünf", "5 5 5"]


@pytest.mark.parametrize(
    "unit", ["1 ", "$1 ", "<a b=c ", "<!-- ", '{"name": ', "12 A ", "code is 1 ", "- \n"]
)
def test_the_text_that_is_searched_grows_no_faster_than_the_text(unit, monkeypatch):
    searched, scan = [], RuleSet.scan
    monkeypatch.setattr(RuleSet, "scan", lambda *given: searched.append(len(given[1])) or scan(*given))

    def work(count):
        searched.clear()
        read([unit * count], "en")
        return sum(searched)

    small, medium, large = map(work, (150, 300, 450))
    assert large - medium <= 1.1 * (medium - small)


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


@pytest.mark.parametrize(
    ("tag", "frames"),
    [
        ("[pause]", 6),
        ("[Pause: 2s]", 25),
        ("[pause:1]", 12),
        ("[long pause]", 16),
        ("[pause 400ms]", 5),
        ("<#0.8#>", 10),
    ],
)
def test_pauses_in_brackets(tag, frames):
    parts = read([f"a {tag} b"])
    assert (parts[1], spoken(parts), written(parts)) == (Pause(frames), "a b", ["a", *tag.split(), "b"])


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
