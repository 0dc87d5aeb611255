"""`voxtick.load`. hum takes four frames over a word, and ends a segment with one more."""

import asyncio
import inspect
import itertools
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import numpy as np
import psutil
import pytest
from support.examples import run_example
from support.serving import PATIENCE, environment, has_ended, wait_until

import voxtick

FRAME = 1920


@pytest.fixture(scope="module")
def tts():
    with voxtick.load("hum", slots=2, max_queued_text=2500, language="en", flush_after_word=60) as tts:
        yield tts


def workers():
    return {each.pid for each in psutil.Process().children() if "voxtick." in " ".join(each.cmdline())}


def test_the_api_is_pinned(tts):
    assert voxtick.__all__ == ["Audio", "Synthesizer", "VoxtickError", "Word", "load"]
    assert [name for name in dir(tts) if name[0] != "_"] == ["close", "sample_rate", "speak", "synthesize"]
    assert [
        list(inspect.signature(each).parameters) for each in (voxtick.load, tts.speak, tts.synthesize)
    ] == [
        ["model", "options"],
        ["text", "fields"],
        ["text", "fields"],
    ]
    assert [list(inspect.signature(each).parameters) for each in (voxtick.Audio, voxtick.Word)] == [
        ["data", "flags", "stop_s"],
        ["text", "spoken", "start_s", "stop_s"],
    ]


def test_it_speaks_as_a_server_does(tts, hum_server):
    fields = {"sample_rate": 8000, "encoding": "mulaw", "pronunciations": {"SQL": "ess cue ell"}}
    expected = hum_server.speak("**$4** for SQL.", language="en", **fields)
    events = list(tts.speak(["**$", "4** f", "", "or SQL."], **fields))
    *_, last = audio = [each for each in events if isinstance(each, voxtick.Audio)]
    assert (b"".join(each.data for each in audio), last.stop_s) == (
        expected.data,
        pytest.approx(len(expected.data) / 8000),
    )
    assert [vars(each) | {"type": "word", "context": "c"} for each in events if each not in audio] == (
        expected.of_type("word")
    )
    pcm = tts.synthesize("One two.")
    assert (pcm.dtype, tts.sample_rate, pcm.flags.writeable) == (np.float32, 24_000, True)
    np.testing.assert_allclose(pcm, hum_server.speak("One two.").pcm, atol=1e-4)


def test_audio_comes_while_the_next_delta_is_awaited(tts):
    (deltas := queue.SimpleQueue()).put("Hello there, my ")
    events = tts.speak(iter(deltas.get, None))
    assert next(each for each in events if isinstance(each, voxtick.Audio))
    deltas.put("friend.")
    deltas.put(None)
    assert [each.text for each in events if isinstance(each, voxtick.Word)][-1] == "friend."


def test_more_threads_than_slots_all_get_their_own_speech(tts):
    with ThreadPoolExecutor(7) as threads:
        clips = list(threads.map(tts.synthesize, ["word " * count for count in range(1, 8)]))
    assert [len(clip) // FRAME for clip in clips] == [4 * count + 1 for count in range(1, 8)]


def test_a_text_may_be_longer_than_the_limit_and_leaving_the_loop_frees_the_slot(tts):
    word = "w" * 400
    assert [each.text for each in tts.speak(f"{word} " * 20) if isinstance(each, voxtick.Word)] == [word] * 20
    for _ in range(3):  # There are two slots.
        assert len(list(itertools.islice(tts.speak(itertools.repeat("for ever ")), 5))) == 5


def test_the_deltas_see_the_callers_context_variables(tts):
    (text := ContextVar("text")).set("Hi.")
    assert len(tts.synthesize(text.get() for _ in range(1))) == 5 * FRAME


def test_it_works_inside_a_running_loop(tts):
    async def cell():
        return tts.synthesize("Hi.")

    assert len(asyncio.run(cell())) == 5 * FRAME


def test_errors_reach_the_caller_and_harm_no_later_call(tts):
    def failing():
        yield "So far "
        raise ConnectionError("the language model went away")

    for text, fields, kind, phrase in [
        (failing(), {}, ConnectionError, "went away"),
        (b"bytes", {}, TypeError, "must be a string"),
        (None, {}, TypeError, "not iterable"),
        ("w" * 3000, {}, voxtick.VoxtickError, "2000 characters"),
        ("Hi", {"voice": "nobody"}, voxtick.VoxtickError, "unknown voice 'nobody'"),
        ("Hi", {"sped": 2}, voxtick.VoxtickError, "'sped': the nearest is 'speed'"),
        ("Hi", {"speed": 9}, voxtick.VoxtickError, "^speed: "),
        ("Hi", {"encoding": "opus"}, voxtick.VoxtickError, "use speak"),
    ]:
        with pytest.raises(kind, match=phrase):
            tts.synthesize(text, **fields)
    assert len(tts.synthesize("Hi.")) == 5 * FRAME
    assert len(tts.synthesize(" ")) == 0


@pytest.mark.parametrize(
    ("options", "phrase"),
    [({"slot": 2}, "the nearest is 'slots'"), ({"fade": 1}, "fade: "), ({"n_q": 2}, "hum computes nothing")],
)
def test_a_failed_load_names_its_cause_and_leaves_no_process(options, phrase):
    before = workers()
    with pytest.raises(voxtick.VoxtickError, match=phrase):
        voxtick.load("hum", **options)
    assert workers() <= before


def test_leaving_the_block_ends_every_process_and_every_call():
    before = workers()
    with ThreadPoolExecutor(1) as thread:
        with voxtick.load("hum") as tts:
            events = tts.speak(itertools.repeat("for ever "), encoding="opus")
            next(events)
            rest = thread.submit(list, events)
            assert len(workers() - before) >= 2  # The second converts the audio.
        assert workers() <= before
        assert isinstance(rest.exception(PATIENCE), voxtick.VoxtickError)
    with pytest.raises(voxtick.VoxtickError, match="has been closed"):
        tts.synthesize("Hi.")


PROGRAM = """
import os, sys, voxtick
assert not {"numpy", "pydantic"} & sys.modules.keys()
tts = voxtick.load("hum")
events = tts.speak(iter(lambda: "for ever ", None))
next(events)
import psutil
print(*(each.pid for each in psutil.Process().children()), flush=True)
assert not {"torch", "fastapi"} & sys.modules.keys()
"""


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("os.kill(os.getpid(), 9)", -9)])
def test_the_programs_end_leaves_no_process(ending, status):
    command = [sys.executable, "-P", "-c", PROGRAM + ending]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (status, "")
    (worker,) = done.stdout.split()
    wait_until(lambda: has_ended(worker))


def test_the_example_in_the_docs():
    names = run_example("python.md", {'"piper"': '"hum"'})
    assert (len(names["pcm"]), len(names["audio"])) == (17 * FRAME, 21 * 2560)
    assert names["words"][-1] == ("pieces.", 1.28)
