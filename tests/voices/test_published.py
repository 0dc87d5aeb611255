"""`voxtick voices search`, `get` and `list`, against a Hub on loopback."""

import json

import numpy as np
import pytest
from support.voice_files import SUFFIX, embedding, encoded, talk
from typer.testing import CliRunner

from voxtick.cli.commands.voices import app
from voxtick.common.errors import SetupError, VoxtickError
from voxtick.engine.interface.config import Config
from voxtick.engine.interface.voices import open_library
from voxtick.engine.models.kokoro.family import KOKORO, REPO
from voxtick.voices.library import Library

PIPER, KYUTAI, CLONING = "rhasspy/piper-voices", "kyutai/tts-voices", "kyutai/tts-0.75b-en-public"
STYLES = np.ones((510, 256), "<f4").tobytes()
EMPTY_GRAPH = b"\x3a\x00"
SETTINGS = {"audio": {}, "espeak": {"voice": "de"}, "phoneme_id_map": {}, "num_symbols": 1, "num_speakers": 1}
CARDS = {
    "de_DE-jürgen-low": "# Card\n\n* URL: https://example.org\n* License: CC0\r\n",
    "en_GB-alan-low": "* License: See URL",
    "en_US-ljspeech-medium": None,
    "fr_FR-tom-low": "* License: \x1b[2JAGPL",
}


def piper_files():
    files, index = {}, {}
    for name, card in CARDS.items():
        locale, speaker, quality = name.split("-")
        folder = f"{locale[:2]}/{locale}/{speaker}/{quality}"
        own = {f"{name}.onnx": EMPTY_GRAPH, f"{name}.onnx.json": json.dumps(SETTINGS).encode()}
        own |= {"MODEL_CARD": card.encode()} if card else {}
        files |= (own := {f"{folder}/{path}": data for path, data in own.items()})
        index[name] = {"language": {"code": locale}, "files": dict.fromkeys(own)}
    return files | {"voices.json": json.dumps(index).encode()}


@pytest.fixture
def voices(hub, tmp_path, monkeypatch, caplog):
    caplog.set_level("WARNING", Library.__module__)  # The commands change it, and this has it put back.
    names = ("af_heart", "bf_emma", "bm_george", "am_fenrir", "ff_siwis", "jf_alpha", "af")
    hub.repos[REPO] = {f"voices/{name}.bin": STYLES for name in names} | {"config.json": b"{}"}
    hub.repos[PIPER] = piper_files()
    clips = ("cml-tts/fr/1.wav", "ears/p1/a.wav", "new/b.wav", "unmute-prod-website/p329_022.wav")
    hub.repos[KYUTAI] = {clip + SUFFIX: embedding(1) for clip in clips} | {clips[0]: encoded(talk(2))}
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line, catch_exceptions=False)


def rows(result):
    return [line.split("\t") for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("words", "names"),
    [
        ("French", "fr_FR-tom-low cml-tts/fr/1.wav ff_siwis"),
        ("fr_FR", "fr_FR-tom-low cml-tts/fr/1.wav ff_siwis"),
        ("francais --model kokoro", "ff_siwis"),
        ("british male", "bm_george"),
        ("en-GB --limit 1", "en_GB-alan-low bf_emma"),
        ("JURG", "de_DE-jürgen-low"),
        (f"french --model {CLONING}", "cml-tts/fr/1.wav"),
    ],
)
def test_a_voice_is_found_by_its_language_or_its_name(voices, words, names):
    assert [row[0] for row in rows(voices(f"search {words}"))] == names.split()


def test_each_voice_has_its_licence_or_the_page_that_states_it(voices, hub):
    found = rows(voices("search low")) + rows(voices("search wav")) + rows(voices("search emma"))
    assert {name: licence for name, _, _, licence in found} == {
        "de_DE-jürgen-low": "CC0",
        "en_GB-alan-low": f"see {hub.url}/{PIPER}/blob/main/en/en_GB/alan/low/MODEL_CARD",
        "fr_FR-tom-low": r"'\x1b[2JAGPL'",
        "cml-tts/fr/1.wav": "CC-BY-4.0",
        "ears/p1/a.wav": "CC-BY-NC-4.0 (non-commercial use only)",
        "new/b.wav": f"see {hub.url}/{KYUTAI}/blob/main/README.md",
        "unmute-prod-website/p329_022.wav": "CC-BY-4.0",
        "bf_emma": "Apache-2.0",
    }
    assert found[-1][:3] == ["bf_emma", "kokoro", "en-GB"]


def test_a_repository_that_fails_does_not_hide_the_others(voices, hub):
    hub.refusal = KYUTAI, 403, {}
    result = voices("search french")
    assert len(rows(result)) == 2 and f"{KYUTAI} (HTTP 403)" in result.stderr
    with pytest.raises(SetupError, match="HTTP 403"):
        voices("search french --model kyutai")


@pytest.mark.parametrize(
    ("line", "file", "name"),
    [
        ("bf_emma.bin", "bf_emma.bin", "bf_emma"),
        ("de_DE-ju\u0308rgen-low", "de_DE-jürgen-low.onnx", "de_DE-jürgen-low"),
        ("cml-tts/fr/1", f"cml-tts/fr/1.wav{SUFFIX}", "cml-tts/fr/1.wav"),
        (f"cml-tts/fr/1.wav --model {CLONING}", "cml-tts/fr/1.wav", "cml-tts/fr/1.wav"),
    ],
)
def test_a_downloaded_voice_is_one_that_the_folder_lists(voices, line, file, name):
    result = voices(f"get {line} --voices new/folder")
    assert result.stdout == f"new/folder/{file}\n" and "Licence: " in result.stderr
    assert voices("list --voices new/folder").output == f"{name}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("get bf_ema", "did you mean 'bf_emma'"),
        ("get zzz --model piper", "look for one with voxtick voices search"),
        ("get jf_alpha", "Japanese, is not supported"),
        ("get am_fenrir", "incomplete"),
        ("get ../up", "not starting with a dot"),
        ("get af_heart --voices taken/below", "cannot make the folder"),
        ("get af_heart --voices hf-snapshot://a/b", "no folder"),
        ("search klingon", "no published voice matches"),
        ("search ?", "a letter or a digit"),
        ("list --model hum", "hum has no voices"),
        ("check --model piper", "name a folder"),
    ],
)
def test_what_cannot_be_done_is_explained_and_writes_nothing(voices, hub, tmp_path, line, message):
    hub.repos[REPO]["voices/am_fenrir.bin"] = STYLES[:-4]
    index = json.loads(hub.repos[PIPER]["voices.json"])
    hub.repos[PIPER]["voices.json"] = json.dumps(index | {"../up": index["fr_FR-tom-low"]}).encode()
    (tmp_path / "taken").touch()
    with pytest.raises(VoxtickError, match=message):
        voices(line)
    assert {each.name for each in tmp_path.iterdir()} <= {"cache", "taken"}


def test_without_a_folder_the_list_is_what_a_server_would_have(voices):
    assert rows(voices("list --model piper")) == [["en_US-ljspeech-medium"]]
    result = voices("list --model kokoro --languages")
    assert rows(result)[2:] == [["bf_emma", "en-GB"], ["bm_george", "en-GB"], ["ff_siwis", "fr-FR"]]
    assert "jf_alpha.bin: its language, Japanese" in result.stderr


def test_kokoro_takes_its_voices_from_the_hub_as_they_are_used(voices, hub):
    def opened():
        return open_library(
            KOKORO, Config(hf_repo="kokoro"), KOKORO.voice_format(Config()), lambda x: x, True
        )

    library = opened()
    assert (library.default, hub.fetched) == ("af_heart", ["voices/af_heart.bin"])
    assert library.request(library.find("bm_george")).result().path.name == "bm_george.bin"
    hub.repos[REPO] = {}
    with pytest.raises(SetupError, match="the Hub lists no voices for this model: pass --voices"):
        opened()
