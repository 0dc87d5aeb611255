"""Piper's graphs, settings and speakers. Most voices here are a few operators in the shape of a real one."""

import base64
import math
import threading
import tracemalloc

import numpy as np
import onnx
import onnxruntime
import pytest
from support import quick
from support.phrases.speaking import speak_all
from support.phrases.tiny_voice import SPEAKERS, TINY, write_voice
from support.serving import ADMIN, running_server, wait_until
from support.voice_files import put

from voxtick.common.errors import RequestError
from voxtick.engine.interface.config import Config
from voxtick.engine.interface.slots import SAMPLE_RATE, Word
from voxtick.engine.models.phrase import cores
from voxtick.engine.models.phrase.letters import mark_letters
from voxtick.engine.models.phrase.loudness import measure_gain
from voxtick.engine.models.phrase.phonemizer import Phonemizer
from voxtick.engine.models.piper import graph
from voxtick.engine.models.piper.family import PIPER
from voxtick.engine.models.piper.speaker import PiperSpeaker
from voxtick.engine.models.piper.voices import PIPER_VOICE, PiperFormat, download_piper_voice
from voxtick.voices.formats import VoiceFile
from voxtick.voices.library import Library
from voxtick.voices.sources import Folder

TEXT = "Your parcel left our depot this morning and should reach you by Thursday."


def open_library(folder):
    return Library(PiperFormat(), [Folder(folder)], encode=lambda voice: voice)


def speak(speaker, stops=(), text=TEXT):
    phrase = speaker.speak(text.split(), np.random.default_rng(1), 1)
    pieces = []
    while phrase:
        pieces += [phrase.read(stop) for stop in (*stops, phrase.seconds)]
        phrase = phrase.rest and phrase.rest(phrase.seconds)
    return pieces


def assert_pieces_are_those_of_the_uncut_graph(speaker, file, monkeypatch, text=TEXT):
    pieces = speak(speaker, (0.05, 0.3, 0.31, 1.2), text)
    monkeypatch.setattr(graph, "split", lambda model: (model, []))
    whole = np.concatenate(speak(PiperSpeaker(file), text=text))
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-5)
    return pieces


@pytest.fixture(scope="module")
def stock():
    quick.needs_a_model()
    return PiperSpeaker(download_piper_voice(PIPER_VOICE))


def test_the_stock_voice_is_decoded_in_pieces_exactly(stock, monkeypatch):
    assert [stage.reach for stage in stock._graph.usual.stages] == [35, 9]
    pieces = assert_pieces_are_those_of_the_uncut_graph(stock, download_piper_voice(PIPER_VOICE), monkeypatch)
    assert len(pieces[0]) == 5 * 256


def test_piper_says_the_letter_a_in_a_code(stock):
    codes = {"A B one A two": 2, "A seven B, A two": 2, "A dog": 0, "Bring, A five dollar bill": 0}
    for text, letters in codes.items():
        assert "".join(stock._phonemes([" ".join(mark_letters(text.split()))])[0]).count("eɪ") == letters


@pytest.mark.parametrize(
    ("changes", "reaches"),
    [
        ({}, [4, 2]),
        ({"flow": "Softmax"}, [math.inf, 2]),  # It looks along all of time, as attention does.
        ({"vocoder": "Softmax"}, [4, math.inf]),
        ({"graph": TINY.replace("RandomNormalLike", "Neg")}, []),
        # A stage cannot be opened if it shares integers with the encoder.
        ({"graph": TINY.replace("{flow}(shifted)", "Expand(shifted, input_lengths)")}, []),
    ],
)
def test_any_graph_gives_the_audio_of_running_it_whole(tmp_path, monkeypatch, changes, reaches):
    speaker = PiperSpeaker(file := write_voice(tmp_path, **changes))
    assert [stage.reach for stage in speaker._graph.usual.stages] == reaches
    assert_pieces_are_those_of_the_uncut_graph(speaker, file, monkeypatch, " ".join([TEXT] * 5))


@pytest.mark.parametrize(
    ("changes", "language"),
    [
        ({"language": {"code": "en_GB"}, "espeak": {"voice": "en"}}, "en-GB"),
        ({"espeak": {"voice": "en-gb-x-rp"}, "phoneme_type": "PhonemeType.ESPEAK"}, "en-GB"),
        ({"espeak": {"voice": "de+f3"}, "language": {}}, "de"),
        ({"phoneme_type": "hebrew"}, "he"),
        ({"phoneme_type": "PhonemeType.TEXT", "espeak": {"voice": ""}}, None),
    ],
)
def test_each_kind_of_settings_gives_a_language_and_sound(tmp_path, changes, language):
    file, library = write_voice(tmp_path, **changes), open_library(tmp_path)
    assert library.language(library.find("trio")) == library.language(library.find("trio#ann")) == language
    assert measure_gain(PiperSpeaker(file)) < 0.5


def test_a_voice_that_reads_letters_is_measured_in_its_own_and_keeps_capitals(tmp_path):
    ids = {symbol: [number] for number, symbol in enumerate("_^$ акт")}
    speaker = PiperSpeaker(write_voice(tmp_path, phoneme_type="text", phoneme_id_map=ids))
    assert speaker._phonemes(["Так"]) == [list("так")]
    assert measure_gain(speaker) < 0.5


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"phoneme_type": "pinyin"}, "pinyin voices are not supported"),
        ({"phoneme_type": "runes"}, "is 'runes', not one of espeak, text"),
        ({"num_speakers": "many"}, "num_speakers in trio.onnx.json"),
    ],
)
def test_settings_that_cannot_work_are_rejected_with_the_reason(tmp_path, changes, reason):
    write_voice(tmp_path, **changes)
    assert reason in open_library(tmp_path).describe()["rejected"][0]["reason"]


def test_a_speaker_is_found_by_name_or_number_unless_a_voice_has_the_whole_name(tmp_path):
    write_voice(tmp_path)
    write_voice(tmp_path, "trio#1", speaker_id_map={})
    write_voice(tmp_path, "solo", num_speakers=1)
    library = open_library(tmp_path)
    expected = {
        "trio": ("trio", None),
        "trio#ann": ("trio", 0),
        "trio#0": ("trio", 1),
        "trio.onnx#2": ("trio", 2),
        "trio#b#b": ("trio", 2),
        "trio#1": ("trio#1", None),
        "trio#1#2": ("trio#1", 2),
    }
    voices = {name: library.request(library.find(name)).result() for name in expected}
    assert {name: (voice.path.stem, voice.speaker) for name, voice in voices.items()} == expected
    for name, advice in (
        ("trio#3", "from 0 to 2, or one of 'ann'"),
        ("trio#", "no speaker"),
        ("solo#a", "only one"),
    ):
        with pytest.raises(RequestError, match=advice):
            library.find(name)


@pytest.fixture
def say(tmp_path):
    def say(text, **changes):
        voice = VoiceFile(write_voice(tmp_path, **changes), repr(changes))
        return speak_all(model, voice, map(Word, text.split()))

    model = PIPER.load(1, Config(device="cpu"))
    return say


@pytest.mark.parametrize(
    ("language", "word"),
    [
        ("en-us", "a." * 100),
        ("en-gb-x-rp", "ä." * 100),
        ("cmn", "?ß." * 66),
        ("ru", "A." * 100),
        ("vi", "'s" * 100),
    ],
    ids=lambda value: ascii(value[:10]),
)
def test_a_text_that_crashes_espeak_is_still_spoken(say, language, word):
    heard = say(f"{word} Hello.", espeak={"voice": language})
    odd, hello = heard.words
    assert odd.start_s + 1 < odd.stop_s <= hello.start_s < hello.stop_s < len(heard.pcm) / SAMPLE_RATE


def test_a_long_row_of_initials_loses_none(tmp_path):
    (phonemes,) = PiperSpeaker(write_voice(tmp_path))._phonemes(["b." * 75])
    assert phonemes.count("b") == 75


def test_a_text_that_fails_whole_is_read_in_short_bits():
    assert Phonemizer(base64.b16decode, "00")(["01" * 10 + " 02"]) == [[1] * 10 + [2]]


def test_a_text_that_fails_in_short_bits_too_is_refused_without_being_logged(caplog):
    with pytest.raises(RequestError, match="phonemizer cannot read") as caught:
        Phonemizer(int, "0")(["secret"])
    assert caught.value.code == "bad_request"
    assert "the phonemizer failed" in caplog.text and "secret" not in caplog.text


def test_a_huge_phrase_is_encoded_a_run_at_a_time_and_has_a_limit(tmp_path, say):
    speaker = PiperSpeaker(write_voice(tmp_path))
    words = ["日" * 100, "one", "日" * 100, "two"]
    phrase = speaker.speak(words, np.random.default_rng(1), 1)
    assert (phrase.seconds < 8, phrase.words, phrase.gap) == (True, [], 0)
    heard = say(" ".join(words))
    times = [time for word in heard.words for time in word]
    assert len(times) == 8 and times == sorted(times)
    assert 30 < times[-1] == pytest.approx(len(heard.pcm) / SAMPLE_RATE, abs=0.25)
    with pytest.raises(RequestError, match="more than 6000 phonemes"):
        speaker.speak(words * 6, np.random.default_rng(1), 1)


@pytest.mark.parametrize(
    ("text", "count", "threads"),
    [(TEXT, 6, 0), ("a." * 100, 6, 3), ("日" * 30, 2, 1), ("w" * 41, 1, 0)],
    ids=lambda value: ascii(value)[:12],
)
def test_only_an_outsized_phrase_is_kept_to_half_of_the_cores(say, monkeypatch, text, count, threads):
    """0 threads stands for all the cores."""

    def run(session, *arguments):
        used.append(session.get_session_options().intra_op_num_threads)
        return real_run(session, *arguments)

    real_run, used = onnxruntime.InferenceSession.run, []
    monkeypatch.setattr(graph, "CORES", count)
    say("Hello.")  # A voice's first use also speaks its sample.
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run)
    say(text)
    assert set(used) == {threads}


def test_a_loaded_voice_keeps_no_copy_of_its_file(tmp_path):
    spare = onnx.numpy_helper.from_array(np.zeros(2**20, np.float32), "spare")
    model = onnx.load(file := write_voice(tmp_path, graph=TINY.replace("RandomNormalLike", "Neg")))
    model.graph.initializer.append(spare)
    onnx.save(model, file)
    tracemalloc.start()
    try:
        _loaded = graph.Graph(file)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 2**20 < 2**22 < peak


def test_a_network_that_hangs_is_stopped(say, monkeypatch):
    loop = """
    length = Size(input)
    most = Constant<value_int = 300>()
    is_long = Greater(length, most)
    turns = Constant<value_int = 9223372036854775807>()
    same = Loop(turns, is_long, input) <body = again (int64 turn, bool go, int64[1, N] old)
        => (bool on, int64[1, N] new) {{ on = Identity(go) new = Identity(old) }}>
    symbols = Gather(embedding, same)"""
    hanging = TINY.replace("symbols = Gather(embedding, input)", loop)
    assert say("Hello.", graph=hanging).words
    threads = set(threading.enumerate())
    monkeypatch.setattr(cores, "HUNG_SECONDS", 0.2)
    with pytest.raises(RequestError, match="a phrase hung"):
        say("one " * 3 + "7" * 29, graph=hanging)
    wait_until(lambda: set(threading.enumerate()) <= threads)


def test_speakers_on_a_server_share_one_file_and_each_has_its_gain(tmp_path):
    file = write_voice(tmp_path)
    options = ["--model", "piper", "--voices", tmp_path, "--default-voice", "trio#b#b", "--admin-key", ADMIN]
    with running_server(*options) as server:
        (listed,) = server.voices()["voices"]
        assert (listed["default"], listed["speakers"]) == (True, list(SPEAKERS))
        assert put(server, "trio#ann", None, method="DELETE").status_code == 409
        file.write_bytes(b"")  # Any speaker that was loaded anew would now fail.
        heard = [server.speak(TEXT, voice=f"trio#{name}", seed=1).pcm for name in SPEAKERS]
        assert [20 * np.log10(pcm[:24_000].std()) for pcm in heard] == pytest.approx([-17.5] * 3, abs=1)
        assert np.corrcoef(heard)[0, 1:].max() < 0.99
        np.testing.assert_array_equal(server.speak(TEXT, seed=1).pcm, heard[2])
        np.testing.assert_allclose(server.say(TEXT, voice="trio#ann", seed=1).pcm, heard[0], atol=1e-4)
        crashing = server.speak(("a." * 100 + " ") * 20)
        assert len(crashing.words) == 20 and server.status()["workers"][0]["restarts"] == 0
        with server.connect(voice="trio#cy") as client:
            assert "no speaker 'cy'" in client.receive()["message"]
        assert "no speaker 'cy'" in server.invoke("piper", text=TEXT, speaker="trio#cy").text
