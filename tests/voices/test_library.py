"""Voice folders, without a model. Each test makes the watcher's looks itself."""

import io
import os
import resource
import shutil
import socket
import threading
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from support.phrases.tiny_voice import write_voice
from support.voice_files import SUFFIX, embedding, encoded, talk

from voxtick.common.errors import RequestError
from voxtick.engine.models.kyutai.checkpoint.voices import EmbeddingFormat, PrefixFormat
from voxtick.engine.models.piper.voices import PiperFormat
from voxtick.voices import library as library_module
from voxtick.voices.files import open_file
from voxtick.voices.library import Library
from voxtick.voices.sources import open_source
from voxtick.voices.store import add_voice, copy_voice, remove_voice


def write(file, data):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)


def open_library(*addresses):
    return Library(EmbeddingFormat(SUFFIX, 512), list(map(open_source, addresses)), encode=None)


def settled(library):
    library.refresh()
    library.refresh()
    listing = library.describe()
    return [voice["name"] for voice in listing["voices"]], {
        each["file"]: each["reason"] for each in listing["rejected"]
    }


def value(library, name):
    return library.request(library.find(name)).result().values[0, 0]


def test_adding_replacing_renaming_and_deleting(tmp_path):
    library, file = open_library(tmp_path), tmp_path / "a" / "b" / f"c.wav{SUFFIX}"
    write(file, embedding(1))
    assert (settled(library), value(library, None)) == ((["a/b/c.wav"], {}), 1)
    before = file.stat()
    write(file, embedding(2))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` and rsync do
    settled(library)
    assert value(library, "a/b/c.wav") == 2
    (tmp_path / "a").rename(tmp_path / "z")
    assert (settled(library), value(library, None)) == ((["z/b/c.wav"], {}), 2)
    (tmp_path / "z" / "b" / file.name).unlink()
    assert settled(library) == ([], {})
    with pytest.raises(RequestError, match="no voices in"):
        library.find(None)


BAD_FILES = [
    (embedding(2)[:100_000], "incomplete"),
    (b"", "incomplete"),
    (embedding(2, (1, 512, 100)), "shape [1, 512, 125], not [1, 512, 100]"),
    (embedding(np.nan), "finite"),
    (embedding(2, dtype="i4"), "floats"),
    (embedding(2, name="audio_prompt"), "no tensor named speaker_wavs"),
    (embedding(2, (9, 512, 125)), "too large"),
    (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
]


@pytest.mark.parametrize(
    ("data", "reason"), BAD_FILES, ids=lambda value: value if isinstance(value, str) else ""
)
@pytest.mark.parametrize("used", [True, False])
def test_a_bad_file_is_rejected_and_the_last_good_version_serves_until_it_changes(
    tmp_path, data, reason, used
):
    write(tmp_path / f"old{SUFFIX}", embedding(1))
    library = open_library(tmp_path)
    if used:
        value(library, "old")
    for name in ("old", "new"):
        write(tmp_path / f"{name}{SUFFIX}", data)
    names, rejected = settled(library)
    assert (names, value(library, "old"), value(library, "old")) == (["old"], 1, 1)
    assert reason in rejected[f"old{SUFFIX}"] == rejected[f"new{SUFFIX}"]
    with pytest.raises(RequestError, match="cannot use the voice file 'new"):
        library.find("new")
    for name in ("old", "new"):
        write(tmp_path / f"{name}{SUFFIX}", embedding(3))
    assert (settled(library), value(library, "old"), value(library, "new")) == ((["new", "old"], {}), 3, 3)


def test_a_voice_that_is_replaced_by_way_of_deleting_it_never_goes_away(tmp_path):
    write(file := tmp_path / f"a{SUFFIX}", embedding(1))
    library = open_library(tmp_path)
    file.unlink()
    library.refresh()
    assert value(library, "a") == 1


def test_other_files_in_the_folder(tmp_path):
    clip = encoded(talk(2))
    files = {
        f"a.wav{SUFFIX}": embedding(1),
        "a.wav": clip,
        "a.wav.d6ef30c7@1000.safetensors": embedding(2),
        "plain.safetensors": safetensors.torch.save(
            {"speaker_wavs": torch.full((1, 512, 125), 1.5).bfloat16()}
        ),
        "other.d6ef30c7@1000.safetensors": embedding(2),
        "clip.MP3": clip,
        "piper.onnx": b"",
        "README.md": b"",
        f"._a{SUFFIX}": b"",
        os.fsdecode(b"caf\xe9") + SUFFIX: b"",
    }
    for name, data in files.items():
        write(tmp_path / name, data)
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / f"dangling{SUFFIX}").symlink_to("nowhere")
    os.mkfifo(tmp_path / f"pipe{SUFFIX}")
    names, rejected = settled(library := open_library(tmp_path))
    assert (names, value(library, "a"), value(library, "plain")) == (["a.wav", "plain"], 1, 1.5)
    assert rejected.keys() == {"other.d6ef30c7@1000.safetensors", "clip.MP3", "piper.onnx", f"caf?{SUFFIX}"}
    assert "another model" in rejected["other.d6ef30c7@1000.safetensors"]
    assert "not published" in rejected["clip.MP3"] and "tts-0.75b-en-public" in rejected["clip.MP3"]


def test_a_folder_that_is_removed_takes_its_voices_with_it(tmp_path):
    write(tmp_path / "gone" / f"a{SUFFIX}", embedding(1))
    library = open_library(tmp_path / "gone")
    shutil.rmtree(tmp_path / "gone")
    assert settled(library) == ([], {})


def test_deleting_a_voice_twice_spares_the_recording_beside_it(tmp_path):
    write(tmp_path / f"a.wav{SUFFIX}", embedding(1))
    write(tmp_path / "a.wav", b"the only copy")
    remove_voice(library := open_library(tmp_path), "a.wav")
    with pytest.raises(RequestError):
        remove_voice(library, "a.wav")
    assert list(tmp_path.iterdir()) == [tmp_path / "a.wav"]


def test_an_uploaded_recording_replaces_only_the_voice_that_it_names(tmp_path):
    old, new = encoded(talk(2)), encoded(talk(3), "flac", "flac")
    for name in ("a.wav", "a.flac", "b.mp3"):
        write(tmp_path / name, old)
    library = Library(PrefixFormat(), [open_source(tmp_path)], encode=None)
    stored = [add_voice(library, name, io.BytesIO(new)) for name in ("a.flac", "a.ogg", "b")]
    assert stored == [("a.flac", True), ("a.ogg", False), ("b.wav", True)]
    assert settled(library) == (["a.flac", "a.ogg", "a.wav", "b.wav"], {})
    assert [(tmp_path / name).read_bytes() for name in ("a.wav", "a.flac")] == [old, new]


def test_slow_voices_do_not_hold_up_an_embedding(tmp_path):
    for number in range(20):
        write(tmp_path / f"{number}.wav", encoded(talk(2)))
    write(tmp_path / f"quick{SUFFIX}", embedding(1))
    go_on = threading.Event()
    library = Library(EmbeddingFormat(SUFFIX, 512, True), [open_source(tmp_path)], lambda _: go_on.wait(60))
    slow = [library.request(library.find(str(number))) for number in range(20)]
    assert value(library, "quick") == 1
    assert not any(voice.done() for voice in slow)
    go_on.set()


def test_names(tmp_path):
    name = "équipe/zoé 2.wav"
    write(tmp_path / "voices" / unicodedata.normalize("NFD", name + SUFFIX), embedding(1))
    write(tmp_path / "voices" / f"bob{SUFFIX}", embedding(2))
    write(tmp_path / f"secret{SUFFIX}", embedding(3))
    library = open_library(tmp_path / "voices")
    for form in ("NFC", "NFD"):
        for spelling in (name, name + SUFFIX, f"{name}.safetensors", "équipe/zoé 2"):
            assert library.find(unicodedata.normalize(form, spelling)).name == name
    assert library.find("bob.wav").name == "bob"
    for wrong, nearest in (("Bob", "bob"), ("zoe 2", name), ("equipe/zoe2.wav", name)):
        with pytest.raises(RequestError, match=f"did you mean '{nearest}'"):
            library.find(wrong)
    for outside in ("../secret", str(tmp_path / "secret"), "équipe/../../secret", "\0", "x" * 10**6):
        with pytest.raises(RequestError, match="unknown voice"):
            library.find(outside)


def test_the_first_folder_wins_and_the_default_stays(tmp_path):
    for path, number in (("1/m", 1), ("2/m", 2), ("2/z", 3)):
        write(tmp_path / (path + SUFFIX), embedding(number))
    library = open_library(tmp_path / "1", tmp_path / "2")
    assert value(library, None) == 1
    write(tmp_path / "1" / f"a{SUFFIX}", embedding(4))
    (tmp_path / "1" / f"m{SUFFIX}").unlink()
    assert (settled(library), value(library, None)) == ((["a", "m", "z"], {}), 2)


def test_the_symlink_swap_of_a_kubernetes_volume(tmp_path):
    def publish(number):
        for path in (f"a{SUFFIX}", f"team/b{SUFFIX}"):
            write(tmp_path / f"..{number}" / path, embedding(number))
        (tmp_path / "..data_tmp").symlink_to(f"..{number}")
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    publish(1)
    for name in (f"a{SUFFIX}", "team"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    library = open_library(tmp_path)
    assert value(library, "a") == value(library, "team/b") == 1
    publish(2)
    assert settled(library) == (["a", "team/b"], {})
    assert value(library, "a") == value(library, "team/b") == 2


def test_many_voices_are_listed_before_they_are_read_and_only_so_many_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(library_module, "CHECK_SECONDS", 0)
    write(tmp_path / ".voice", embedding(1))
    for number in range(600):
        (tmp_path / f"{number}{SUFFIX}").hardlink_to(tmp_path / ".voice")
    write(tmp_path / f"bad{SUFFIX}", b"")
    library = open_library(tmp_path)
    assert len(library.describe()["voices"]) == 601
    assert {value(library, str(number)) for number in range(300)} == {1}
    library.check_all()
    assert len(library.describe()["voices"]) == 600
    assert (len(library._prepared), len(library._checked)) == (256, 128)


def test_a_language_is_stated_beside_a_voice_and_known_before_the_voice_is_read(tmp_path, monkeypatch):
    def languages():
        settled(library)
        return [library.language(library.find(name)) for name in "abc"]

    monkeypatch.setattr(library_module, "CHECK_SECONDS", 0)
    for name in "abc":
        write(tmp_path / f"{name}.wav{SUFFIX}", embedding(1))
    write(tmp_path / "a.wav.json", b'{"language": "fr", "note": 1}')
    write(tmp_path / "b.json", b'{"language": "ZH_hant_tw"}')
    library = open_library(tmp_path)
    assert languages() == ["fr", "zh-Hant-TW", None]
    (tmp_path / "a.wav.json").unlink()
    write(tmp_path / "c.json", b'{"language": "es-419"}')
    assert languages() == [None, "zh-Hant-TW", "es-419"]
    assert [voice["language"] for voice in library.describe()["voices"]] == languages()
    assert not any(entry.checked for entry in library.catalog.entries.values())


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b'{"language": "French"}', 'must be a tag such as "fr" or "en-US", not \'French\''),
        (b'{"language": ["fr"]}', "must be a tag"),
        (b'{"langu', "a.json is incomplete"),
        (b"[]", "not a JSON object"),
    ],
)
def test_a_bad_statement_of_language_is_logged_and_the_voice_still_works(tmp_path, caplog, data, reason):
    write(tmp_path / f"a{SUFFIX}", embedding(1))
    write(tmp_path / "a.json", b'{"language": "de"}')
    library = open_library(tmp_path)
    write(tmp_path / "a.json", data)
    assert settled(library) == (["a"], {})
    assert reason in caplog.text
    assert (library.language(library.find("a")), value(library, "a")) == ("de", 1)
    restarted = open_library(tmp_path)
    assert (restarted.language(restarted.find("a")), value(restarted, "a")) == (None, 1)


def test_the_default_comes_back_with_its_folder(tmp_path):
    for path, number in (("1/m", 1), ("2/z", 2)):
        write(tmp_path / (path + SUFFIX), embedding(number))
    library = open_library(tmp_path / "1", tmp_path / "2")
    defaults = [library.default]
    write(tmp_path / "1" / f"a{SUFFIX}", embedding(3))
    for old, new in (("1", "away"), ("2", "gone"), ("gone", "2"), ("away", "1")):
        (tmp_path / old).rename(tmp_path / new)
        settled(library)
        defaults.append(library.default)
    assert defaults == ["m", "z", None, "z", "m"]


def make_socket(file):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(file.name)


def make_huge(file):
    with file.open("wb") as data:
        data.truncate(2**31 + 1)


NO_FILES = {
    "pipe": os.mkfifo,
    "socket": make_socket,
    "folder": Path.mkdir,
    "link to a pipe": lambda file: (os.mkfifo(".pipe"), file.symlink_to(".pipe")),
    "link to a device": lambda file: file.symlink_to("/dev/zero"),
    "huge": make_huge,
}


@pytest.mark.timeout(60)
@pytest.mark.parametrize("kind", NO_FILES)
@pytest.mark.parametrize("name", ["a.onnx", "a.onnx.json", f"a{SUFFIX}", "a.wav", "a.json"])
def test_a_file_that_turns_into_something_else_once_listed_is_not_read(
    tmp_path, monkeypatch, caplog, name, kind
):
    monkeypatch.chdir(tmp_path)
    is_piper = ".onnx" in name
    format = PiperFormat() if is_piper else EmbeddingFormat(SUFFIX, 512, has_encoder=True)
    library = Library(format, [folder := open_source(tmp_path)], encode=None)
    if is_piper:
        write_voice(tmp_path, "a")
    else:
        write(tmp_path / name, b"{}")
    if name == "a.json":
        write(tmp_path / f"a{SUFFIX}", embedding(1))
    monkeypatch.setattr(folder, "list", folder.list().copy)
    (tmp_path / name).unlink()
    NO_FILES[kind](tmp_path / name)
    assert settled(library)[0] == ["a"] * (name == "a.json")
    assert ("larger than" if kind == "huge" else "not an ordinary file") in caplog.text


@pytest.mark.timeout(60)
def test_a_pipe_that_takes_a_files_place_at_the_last_moment_is_not_waited_for(tmp_path):
    class Swapped(type(tmp_path)):
        def stat(self):
            status = super().stat()
            self.unlink()
            os.mkfifo(self)
            return status

    write(tmp_path / "a.json", b"{}")
    with pytest.raises(OSError, match="not an ordinary file"):
        open_file(Swapped(tmp_path / "a.json"))


def test_a_disk_that_fills_up_is_reported_and_leaves_every_voice_as_it_was(tmp_path):
    def contents():
        return {file: file.is_file() and file.read_bytes() for file in folder.rglob("*")}

    write((folder := tmp_path / "voices") / f"a{SUFFIX}", embedding(1))
    write_voice(folder, "p")
    new = write_voice(tmp_path, phoneme_id_map={})
    embeddings, pipers = open_library(folder), Library(PiperFormat(), [open_source(folder)], encode=None)
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    # There is room for the settings, and not for a voice.
    resource.setrlimit(resource.RLIMIT_FSIZE, (new.stat().st_size - 1, limits[1]))
    try:
        for name in ("a", "new/folder/b"):
            with pytest.raises(RequestError, match=f"cannot write '{name}.* Make room"):
                add_voice(embeddings, name, io.BytesIO(embedding(2)))
        with pytest.raises(RequestError, match=r"cannot write 'p\.onnx' .* Make room"):
            copy_voice(pipers, "p", new)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (contents(), value(embeddings, "a")) == (before, 1)
