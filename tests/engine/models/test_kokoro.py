"""Kokoro. Most tests run a few operators in the shape of its network, and the last runs the real one."""

import json
import math
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.listening import word_error_rate
from support.phrases.speaking import speak_all
from support.serving import ADMIN, assert_fails, run, running_server, wait_until
from support.voice_files import put

from voxtick.common.errors import RequestError, SetupError
from voxtick.engine import init
from voxtick.engine.interface.config import Config
from voxtick.engine.interface.slots import SAMPLE_RATE, Word
from voxtick.engine.models.kokoro import network
from voxtick.engine.models.kokoro.family import KOKORO, MODEL_TYPE
from voxtick.engine.models.kokoro.languages import LANGUAGES
from voxtick.engine.models.kokoro.phonemes import KokoroPhonemes
from voxtick.engine.models.kokoro.voices import STYLE_SHAPE, KokoroFormat
from voxtick.engine.models.phrase import processor_cost
from voxtick.engine.models.phrase.loudness import TARGET_DBFS
from voxtick.engine.models.phrase.sessions import open_session
from voxtick.engine.models.registry import FAMILIES
from voxtick.voices.formats import VoiceFile
from voxtick.voices.library import Library
from voxtick.voices.sources import Folder
from voxtick.voices.store import copy_voice

# A tone between two silences. A style starts with the hops of a token, the tone's pitch and its level.
TINY = """
<ir_version: 8, opset_import: ["" : 18]>
tiny (int64[1, N] input_ids, float[1, 256] style, float[1] speed) => (float[1, T] waveform)
<float zero = {0}, float one = {1}, float hop = {600}, float edge = {12}, float early = {6000},
 float late = {8400}, int64[4] sizes = {1, 1, 1, 253}, int64[1] first = {0}, float[1, 1, 1] kernel = {0.9}> {
    each, pitch, level, unused = Split<axis = 1>(style, sizes)
    is_token = Cast<to = 9>(input_ids)
    durations = Where(is_token, each, edge)
    hops = ReduceSum<keepdims = 0>(durations)
    samples = Mul(hops, hop)
    time = Range(zero, samples, one)
    end = Sub(samples, late)
    has_begun = GreaterOrEqual(time, early)
    goes_on = Less(time, end)
    sounds = And(has_begun, goes_on)
    angle = Mul(time, pitch)
    tone = Sin(angle)
    gated = Where(sounds, tone, zero)
    layer0 = Unsqueeze(gated, first)
    LAYERS
    flat = Squeeze(layer13, first)
    waveform = Mul(flat, level)
}""".replace("LAYERS", "\n".join(f"layer{n + 1} = Conv(layer{n}, kernel)" for n in range(13)))
SYMBOLS = "$,.!? AIOQSTWYᵊabdefhijklmnopstuvwzɑɒæɔðʤəɛɜɡɪŋɲθœɹɾʁʃʧʊʌʒʦʣˈˌːᵻ\u0303"
TEXT = "Your parcel left our depot this morning and should reach you by Thursday afternoon at the latest."


def styles(hops=2, pitch=0.05, level=0.5):
    values = np.zeros(STYLE_SHAPE, "<f4")
    values[:, :3] = hops, pitch, level
    return values.tobytes()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kokoro")
    (folder / "onnx").mkdir()
    (folder / "voices").mkdir()
    model = onnx.parser.parse_model(TINY)
    model.graph.node[2].output[0] = model.graph.node[3].input[0] = network.DURATIONS
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "onnx/model.onnx")
    vocabulary = {symbol: number for number, symbol in enumerate(SYMBOLS)}
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    (folder / "config.json").write_text(json.dumps({"model_type": MODEL_TYPE}))
    (folder / "voices/af_heart.bin").write_bytes(styles())
    return folder


@pytest.fixture
def model(folder):
    return KOKORO.load(1, Config(hf_repo=folder, device="cpu"))


@pytest.fixture
def say(model, tmp_path):
    def say(text, name="af_a", **style):
        (file := tmp_path / f"{name}.bin").write_bytes(styles(**style))
        return speak_all(model, VoiceFile(file, repr(style)), map(Word, text.split()))

    return say


def onsets(pcm, silence=0.12):
    loud = np.flatnonzero(np.abs(pcm) > 0.02) / SAMPLE_RATE
    return loud[np.diff(loud, prepend=-1) > silence]


def decibels(pcm):
    return 20 * np.log10(pcm.std())


@pytest.mark.parametrize(
    ("letter", "text", "symbols"),
    [
        ("a", "church courtship", "ʧˈɜɹʧ kˈɔɹtʃɪp"),
        ("a", "Joy, how? Go!", "ʤˈY, hˈW? ɡˈO!"),
        ("a", 'He said "button." Little fire… Bach', "hi sˈɛd bˈʌtn. lˈɪTᵊl fˈIəɹ. bˈɑk"),
        ("a", "I have an idea I'll try", "ˌI hæv ən Idˈiə ˌIl tɹˈI"),
        ("b", "go there, beer", "ɡˌQ ðˈɛː, bˈɪə"),
        ("f", "le weekend", "lə wiːkˈɛnd"),
        ("i", "pizza, ciao", "pˈiʦːa, ʧˈao"),
    ],
)
def test_espeaks_phonemes_become_those_that_kokoro_was_trained_on(letter, text, symbols):
    assert KokoroPhonemes(LANGUAGES[letter], SYMBOLS)([text]) == [list(symbols)]


@pytest.mark.parametrize("name", [f"{letter}f_a" for letter in LANGUAGES])
def test_each_language_is_spoken_at_the_usual_loudness_from_the_first_frame(say, name):
    heard = say(LANGUAGES[name[0]].sample_text, name, level=0.3)
    assert onsets(heard.pcm)[0] == pytest.approx(heard.words[0].start_s, abs=0.005) == 0.02
    assert decibels(heard.pcm[1000:12_000]) == pytest.approx(TARGET_DBFS, abs=0.5)


def test_a_word_starts_when_its_first_token_sounds(say):
    heard = say("See me go", hops=4)  # Each word is three tokens and a space, of 0.1 s each.
    assert [word.start_s for word in heard.words] == pytest.approx([0.02, 0.42, 0.82], abs=0.001)


def test_the_steps_compute_what_the_whole_graph_does_and_give_way_between_them(folder, monkeypatch):
    turns = []
    monkeypatch.setattr(network, "give_way", lambda: turns.append(1))
    style = np.frombuffer(styles(), "<f4")[:256]
    pcm, starts = network.Network(file := folder / "onnx/model.onnx").speak([5, 6], style)
    inputs = {"input_ids": np.array([[0, 5, 6, 0]]), "style": style[None], "speed": np.ones(1, "f4")}
    np.testing.assert_array_equal(pcm, open_session(onnx.load(file)).run(None, inputs)[0][0])
    assert (len(turns), starts) == (3, pytest.approx([0.3, 0.35, 0.4]))


def test_phrases_start_short_and_grow_and_each_takes_the_style_for_its_length(model, tmp_path, monkeypatch):
    values = np.frombuffer(styles(), "<f4").reshape(STYLE_SHAPE).copy()
    values[:, 3] = np.arange(len(values)) / 8
    values.tofile(file := tmp_path / "a.bin")
    model.encode(voice := VoiceFile(file, 0))
    runs, speak = [], model._network.speak
    monkeypatch.setattr(model._network, "speak", lambda *given: runs.append(given) or speak(*given))
    heard = speak_all(model, voice, map(Word, f"{TEXT} {TEXT}".split()))
    lengths = [len(tokens) for tokens, _ in runs]
    assert [8 * style[3] + 1 for _, style in runs] == lengths
    assert lengths[0] < 30 and lengths[1] < 2 * lengths[0] and lengths[-1] > 70
    starts = np.array([word.start_s for word in heard.words])
    assert [np.abs(starts - onset).min() < 0.01 for onset in onsets(heard.pcm, 0.05)] == [True] * len(runs)


def test_a_run_is_bounded_whatever_the_text_and_the_voice(say, model, folder, monkeypatch, caplog):
    runs, speak = [], model._network.speak
    monkeypatch.setattr(model._network, "speak", lambda *given: runs.append(given[0]) or speak(*given))
    heard = say(" ".join(["'s" * 100, "日" * 60, "Hello."]))
    assert "the phonemizer failed" in caplog.text
    assert sum(map(len, runs)) > 1000 and max(map(len, runs)) <= 510
    times = [time for word in heard.words for time in word]
    assert len(times) == 6 and all(before <= after + 1e-9 for before, after in pairwise(times))
    assert times[-1] == pytest.approx(len(heard.pcm) / SAMPLE_RATE, abs=0.6)
    assert 20 < len(say("Hello there.", hops=100).pcm) / SAMPLE_RATE < 31
    with pytest.raises(RequestError, match="more than 6000 phonemes"):
        model._speaker(folder / "voices/af_heart.bin").speak(["日" * 100] * 12, None, 1)


def test_capacity_follows_the_processor_time_of_runs_that_were_alone(model, monkeypatch):
    clock, cost = [0.0], model._network.cost
    monkeypatch.setattr(processor_cost.time, "process_time", lambda: clock[0])
    monkeypatch.setattr("voxtick.engine.models.kokoro.model.CORES", 8)
    assert model.most_streams == 1
    with cost.measure() as outer:
        with cost.measure() as inner:
            outer.audio_seconds = inner.audio_seconds = clock[0] = 1
        clock[0] += 100
    assert cost.per_audio_second == math.inf
    with cost.measure() as alone:
        alone.audio_seconds, clock[0] = 4, clock[0] + 2
    assert model.most_streams == 13


def test_a_voices_language_comes_from_its_name_or_its_settings_and_bad_files_are_rejected(tmp_path):
    good = {"bf_a": None, "mine": None, "af_b": '{"language": "pt"}', "if_c": "{}"}
    bad = {"zm_d": None, "af_e": '{"language": "de"}', "af_f": "{} // mine"}
    for name, settings in (good | bad).items():
        (tmp_path / f"{name}.bin").write_bytes(styles())
        if settings:
            (tmp_path / f"{name}.json").write_text(settings)
    for name, data in {"g.bin": styles()[:-1], "h.bin": styles(math.nan), "i.bin": styles(0, 0, 0)}.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "j.pt").touch()
    library = Library(format := KokoroFormat(), [Folder(tmp_path)], encode=None)
    copy_voice(library, "renamed", tmp_path / "bf_a.bin")
    library.refresh(at_once=True)
    library.check_all()
    listed = library.describe()
    languages = {"af_b": "pt", "bf_a": "en-GB", "if_c": "it", "mine": "en-US", "renamed": "en-GB"}
    assert {each["name"]: each["language"] for each in listed["voices"]} == languages
    spoken = [format.language_of(tmp_path / f"{name}.bin").espeak_voice for name in languages]
    assert spoken == ["pt-br", "en", "it", "en-us", "en"]
    reasons = ["de, is not supported", "a comment", "522240 bytes", "finite", "zeros", "NAME.bin", "Chinese"]
    for rejected, reason in zip(listed["rejected"], reasons, strict=True):
        assert reason in rejected["reason"]


def test_what_keeps_it_from_loading_is_explained(folder, tmp_path, monkeypatch):
    assert FAMILIES.recognise(Config(hf_repo=folder)) is KOKORO
    config = Config(hf_repo=tmp_path, device="cpu")
    with pytest.raises(SetupError, match=r"tokenizer\.json does not exist"):
        KOKORO.load(1, config)
    (tmp_path / "tokenizer.json").write_text("[]")
    with pytest.raises(SetupError, match=r"tokenizer\.json is damaged"):
        KOKORO.load(1, config)
    (tmp_path / "espeakng_loader.py").write_text("raise ModuleNotFoundError(name='espeakng_loader')")
    path = ":".join([str(tmp_path), *filter(None, sys.path)])
    done = run("say", "Hi", "--model", folder, "-o", tmp_path / "a.wav", env={"PYTHONPATH": path})
    assert_fails(done, "the extra 'kokoro' is missing", "pip install")


@pytest.mark.parametrize("name", ["piper", "kokoro"])
def test_init_says_that_it_runs_only_kyutais_model(name):
    with pytest.raises(SetupError, match=f"only Kyutai's model.*voxtick serve --model {name}"):
        init(1, {"hf_repo": name, "device": "cpu"})


def test_a_server_loads_it_takes_new_voices_and_speaks_a_dialogue(folder):
    def pitch(pcm):
        return 2 * np.pi * np.abs(np.fft.rfft(pcm)).argmax() / len(pcm)

    with running_server("--model", "hum", "--model-root", folder, "--admin-key", ADMIN) as server:
        assert server.load("hum", source=str(folder)).status_code == 200
        (folder / "voices/bm_low.bin").write_bytes(styles(pitch=0.03, level=0.2))
        assert put(server, "ff_high.bin", styles(pitch=0.1)).json() == {"name": "ff_high"}
        assert "Japanese" in put(server, "jf_a", styles()).text
        wait_until(lambda: server.voice_names() == ["af_heart", "bm_low", "ff_high"])
        reply = server.speak("Take 2. [S2] Prenez 2.", voices=["bm_low", "ff_high"], seed=1)
        assert reply.spoken == "Take two. Prenez deux."
        starts = [
            int(word["start_s"] * SAMPLE_RATE)
            for word in reply.of_type("word")
            if word["text"] in ("Take", "Prenez")
        ]
        turns = [reply.pcm[start : start + 6000] for start in starts]
        assert list(map(pitch, turns)) == pytest.approx([0.03, 0.1], abs=0.002)
        assert list(map(decibels, turns)) == pytest.approx([TARGET_DBFS] * 2, abs=0.5)
        assert server.invoke("hum", text="Hi", seed=1).status_code == 200
        assert "cannot honour temperature" in server.invoke("hum", text="Hi", temperature=1).text


def test_the_published_network_is_understood_and_its_words_are_on_time(tmp_path):
    """Some mirrors of the Hub lack the voices, and one row of a voice is enough for short phrases."""
    row = np.loadtxt(Path(__file__).with_name("kokoro_style.txt"), "<f4")
    np.resize(row, STYLE_SHAPE).tofile(file := tmp_path / "af_heart.bin")
    text = "Bring the red bucket today."
    model = KOKORO.load(1, Config(hf_repo="kokoro", device="cpu"))
    heard = speak_all(model, VoiceFile(file, 0), map(Word, text.split()))
    assert onsets(heard.pcm)[0] < 0.1
    assert decibels(heard.pcm) == pytest.approx(TARGET_DBFS, abs=2)
    tail = heard.pcm[int(heard.words[2].start_s * SAMPLE_RATE) :]
    assert word_error_rate([text, "red bucket today"], [heard.pcm, tail]) == 0
