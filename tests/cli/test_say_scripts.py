"""`voxtick say` with subtitles, speakers and books. hum takes 0.32 s over a word."""

import asyncio
import html
import io
import json
import wave
from importlib.metadata import version
from itertools import pairwise

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.phrases.tiny_voice import write_voice
from support.serving import KEY, NOTHING, assert_fails, run, start

from voxtick.cli.commands import speaking_progress, speech
from voxtick.cli.files import script
from voxtick.cli.files.cues import CueCutter, TimedWord, lines
from voxtick.cli.files.script import passages
from voxtick.cli.files.subtitles import WebVtt
from voxtick.common.errors import RequestError, VoxtickError

TEXT = """# The bill

Dr. Okafor paid $4.75 for tea & toast — which, as she told the waiter on her way out of the little café by the
station, was far too much. Was it 3 < 5? 🙂 Yes."""


@pytest.fixture
def say(hum_server, tmp_path):
    env = {"VOXTICK_URL": hum_server.url, "VOXTICK_API_KEY": KEY}
    return lambda *arguments: run("say", "-o", tmp_path / "out.wav", "--language", "en", *arguments, env=env)


def read_cues(file):
    """Through FFmpeg's parser: the start, the stop and the lines of each."""
    with av.open(file) as container:
        packets = [each for each in container.demux() if each.size]
        return [(each.pts, each.pts + each.duration, bytes(each).decode().splitlines()) for each in packets]


def test_subtitles_hold_exactly_the_words_in_cues_that_end_at_phrases(say, tmp_path):
    for suffix in ("srt", "VTT", "json"):
        assert say(TEXT, "--subtitles", tmp_path / f"out.{suffix}").returncode == 0
    words = json.loads((tmp_path / "out.json").read_bytes())
    assert [word["text"] for word in words] == TEXT.split()
    cues = read_cues(tmp_path / "out.srt")
    assert [each for _, _, each in cues] == [
        ["# The bill"],
        ["Dr. Okafor paid $4.75", "for tea & toast — which,"],
        ["as she told the waiter on her way out", "of the little café by the station,"],
        ["was far too much."],
        ["Was it 3 < 5?"],
        ["🙂 Yes."],
    ]
    assert (cues[1][0], cues[-1][1]) == (1000 * words[3]["start_s"], 1000 * words[-1]["stop_s"])
    assert read_cues(tmp_path / "out.VTT") == [
        (start, stop, [html.escape(line) for line in each]) for start, stop, each in cues
    ]


WORDS = st.tuples(
    st.text("aé語,.<", min_size=1, max_size=12) | st.sampled_from(["the", "and", "w" * 50]),
    st.sampled_from([0, 0, 0, 2]),  # the silence before it
    st.sampled_from([0, 0.3, 0.3, 1]),
    st.sampled_from([None, None, None, "A"]),
)


@given(st.lists(WORDS, max_size=60))
def test_any_words_make_readable_cues_in_order(drawn):
    words, clock = [], 0
    for text, gap, length, speaker in drawn:
        words.append(TimedWord(text, text, clock + gap, clock := clock + gap + length, speaker))
    cutter, writer = CueCutter(), WebVtt(file := io.BytesIO())
    cues = [cue for word in words for cue in cutter.add(word)] + cutter.flush()
    assert [word for cue in cues for word in cue] == words
    for cue in (cue for cue in cues if len(cue) > 1):
        assert len(lines(cue)) <= 2 and all(len(line) + line.count("語") <= 42 for line in lines(cue))
        assert cue[-1].stop_s - cue[0].start_s <= 7 and len({word.speaker for word in cue}) == 1
    for word in words:
        writer.add(word)
    writer.finish()
    spans = [line.split(" --> ") for line in file.getvalue().decode().splitlines() if "-->" in line]
    assert all(start < stop for start, stop in spans) and all(a[1] <= b[0] for a, b in pairwise(spans))


@pytest.mark.parametrize(
    "text",
    [
        "Title\nAnn: One,\nat 10:30.\n\ndr. lee: Two: more.\nANN: Three.",
        "Title\r\n**Ann:** One,\r\nat 10:30.\r\n**Dr. Lee**: Two: more.\r\n- Ann (softly): Three.",
        "Title\n### Ann:One,\nat 10:30.\n[00:01] Dr. Lee [laughs]: Two: more.\n\u00a03. Ann: Three.",
        "Title [Ann] One, at 10:30. [Dr. Lee]: Two: more. [ann]Three.",
        "Title\nAnn\u00a0: One,\nat 10:30.\n> Dr. Lee：Two: more.\n  Ann:\nThree.",
    ],
)
def test_a_script_as_people_write_it(text):
    turns = passages(text, "narrator", {"Ann": "a", "Dr. Lee": "b"})
    assert [(" ".join(each.text.split()), *each[1:]) for each in turns] == [
        ("Title", "narrator", None),
        ("One, at 10:30.", "a", "Ann"),
        ("Two: more.", "b", "Dr. Lee"),
        ("Three.", "a", "Ann"),
    ]


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("Ann: Hi.\nSpeaker 2: Ho.", "line 2 has the speaker 'Speaker 2'"),
        ("[S2] Hi", "'S2'"),
        ("Hi.", "'Ann:'"),
    ],
)
def test_a_script_whose_speakers_are_not_those_given(text, phrase):
    with pytest.raises(VoxtickError, match=phrase):
        passages(text, None, {"Ann": "a"})


def test_a_script_from_an_old_mac():
    assert passages("Zoe\u0308: Hi.\rZoë: Ho.", None, {"Zoë": "z"}) == [
        (" Hi.\r", "z", "Zoë"),
        (" Ho.", "z", "Zoë"),
    ]


def test_each_of_three_speakers_has_a_voice(tmp_path):
    for pace, name in enumerate("abc", 1):
        write_voice(tmp_path, name, audio={"sample_rate": 16_000 // pace})
    options = ["--model", "piper", "--voices", tmp_path, "--speaker", "A=a", "--speaker", "B=b"]
    options += ["A: Hello.\nB: Hello.\nC: Hello.\nA: Hello.", "-o", tmp_path / "out.wav"]
    assert run("say", *options, "--speaker", "C=c", "--subtitles", tmp_path / "out.json").returncode == 0
    words = json.loads((tmp_path / "out.json").read_bytes())
    assert [word["speaker"] for word in words] == list("ABCA")
    lengths = [word["stop_s"] - word["start_s"] for word in words]
    assert [each / lengths[0] for each in lengths] == pytest.approx([1, 2, 3, 1], rel=0.05)
    assert all(a["stop_s"] <= b["start_s"] for a, b in pairwise(words))
    assert run("say", *options, "--speaker", "C=c", "--dry-run").stdout == options[-3] + "\n"


def test_a_speakers_unknown_voice_is_found_before_any_speech(say, hum_server, tmp_path):
    before = hum_server.log.count("stream ended")
    speakers = ["--speaker", "A=default", "--speaker", "B=nobody", "--subtitles", tmp_path / "out.srt"]
    assert_fails(say("A: " + "word " * 10_000 + "\nB: Bye.", *speakers), "unknown voice 'nobody'")
    assert hum_server.log.count("stream ended") <= before + 1 and not list(tmp_path.iterdir())


def test_a_later_turn_waits_for_room_but_none_is_spoken_twice(monkeypatch):
    async def speak(request, text):
        yield {"type": "ready"}
        if refusals.pop(0) == "late":
            yield {"type": "audio"}
        raise RequestError("no free channels", "overloaded")

    async def kinds():
        with pytest.raises(RequestError):
            async for event in speech.when_there_is_room(speak, None, "Hi."):
                seen.append(event["type"])

    monkeypatch.setattr(speech, "RETRY_SECONDS", 0)
    refusals, seen = ["early", "early", "late", "never"], []
    asyncio.run(kinds())
    assert (seen, refusals) == (["ready"] * 3 + ["audio"], ["never"])


def test_no_output_may_be_a_folder_or_the_text(say, tmp_path):
    (text := tmp_path / "text.json").write_text("word " * 10_000)
    assert_fails(say("-f", text, "--subtitles", text), "is the text")
    (tmp_path / "out.wav").mkdir()
    assert_fails(say("-f", text), "cannot write")


def test_a_command_that_is_terminated_leaves_no_partial_file(hum_server, tmp_path):
    arguments = [
        "say",
        "word " * 10_000,
        "-o",
        tmp_path / "out.wav",
        "--url",
        hum_server.url,
        "--api-key",
        KEY,
    ]
    process = start(None, arguments, {}, NOTHING, NOTHING)
    hum_server.wait_for(used=1)
    process.terminate()
    assert (process.wait(60), list(tmp_path.iterdir())) == (143, [])


def test_japanese_gains_no_space():
    assert lines([TimedWord(text, text, 0, 1) for text in ("明日は、", "雨です。")]) == ["明日は、雨です。"]


def test_a_book_may_be_longer_than_a_stream(say, tmp_path):
    text = (" " * 9000 + "\n\n").join("abcdefghijklmnopqrstuvwxyz")
    (tmp_path / "book.txt").write_text(text)
    assert say("-f", tmp_path / "book.txt", "--subtitles", tmp_path / "out.json").returncode == 0
    words = json.loads((tmp_path / "out.json").read_bytes())
    assert [word["text"] for word in words] == text.split()
    with wave.open(str(tmp_path / "out.wav")) as file:
        assert file.getnframes() / 24_000 == pytest.approx(words[-1]["stop_s"] + 0.08)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("w" * 90 + "\n\nA. b c d e", "w" * 90 + "\n\n"),
        ("w" * 90 + " A. b c d e", "w" * 90 + " A. "),
        ("語" * 94 + "。" + "語" * 9, "語" * 94 + "。"),
    ],
    ids=["paragraph", "sentence", "Chinese"],
)
def test_a_book_is_cut_at_the_best_place(monkeypatch, text, first):
    monkeypatch.setattr(script, "PASSAGE_CHARACTERS", 100)
    assert [each.text for each in passages(text, None, {})] == [first, text.removeprefix(first)]


def test_progress_in_a_log_is_a_line_now_and_then_with_an_estimate(monkeypatch, capsys):
    clock = iter(range(100))
    monkeypatch.setattr(speaking_progress, "monotonic", lambda: next(clock))
    progress = speaking_progress.SpeakingProgress(words=210)
    for word in range(1, 22):
        progress.on_word(audio_seconds=3 * word)
    assert capsys.readouterr().err.splitlines() == [
        "Spoke 5%: 0:00:33",
        "Spoke 10%: 0:01:03 of about 0:10:30, with about 0:03:00 of work left",
    ]


def test_the_version():
    assert run("--version").stdout == f"voxtick {version('voxtick')}\n"
