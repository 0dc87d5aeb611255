"""Voices and models on the Hub, through its real client. The Hub is a small server on loopback."""

import os

import pytest
from support.serving import wait_until
from support.voice_files import SUFFIX, embedding

from voxtick.common import hub as hub_module
from voxtick.common.errors import RequestError, SetupError
from voxtick.common.hub import download_file, list_files
from voxtick.engine.models.kyutai.checkpoint.voices import EmbeddingFormat
from voxtick.voices import sources
from voxtick.voices.library import Library

REPO, ADDRESS = "owner/voices", "hf-snapshot://owner/voices"


def open_library(*addresses):
    return Library(EmbeddingFormat(SUFFIX, 512), list(map(sources.open_source, addresses)), encode=None)


def names(library):
    library.refresh(at_once=True)
    assert not library.describe()["rejected"]
    return [voice["name"] for voice in library.describe()["voices"]]


def value(library, name):
    return library.request(library.find(name)).result().values[0, 0]


def publish(hub, tmp_path, changes):
    for folder in tmp_path.glob(f"cache/*/snapshots/{hub.revision}"):
        os.utime(folder, (0, 0))  # A file system's clock is too coarse to tell which came first.
    hub.revision = "1" * 40
    hub.files |= changes


def test_hub_voices_are_listed_at_start_and_fetched_on_first_use_or_on_request(hub):
    library = open_library(f"{ADDRESS}/**/*.safetensors")
    assert (names(library), hub.fetched) == (["a/b", "c/d", "top"], [])
    assert (value(library, "a/b"), hub.fetched) == (2, [f"a/b{SUFFIX}"])
    away = hub.files.pop(f"top{SUFFIX}")
    with pytest.raises(RequestError, match="HTTP 403"):
        value(library, "top")
    hub.files[f"top{SUFFIX}"] = away
    assert value(library, "top") == 1
    library.prefetch()
    assert len(hub.fetched) == 3
    assert names(open_library(f"{ADDRESS}/c")) == ["c/d"]


def test_a_hub_voice_has_its_language_before_it_is_fetched(hub):
    hub.files["a/b.json"] = b'{"language": "fr"}'
    library = open_library(f"{ADDRESS}/**/*.safetensors")
    assert (library.language(library.find("a/b")), hub.fetched) == ("fr", ["a/b.json"])


def test_without_the_hub_the_voices_that_were_fetched_from_any_revision_still_serve(hub, tmp_path):
    library = open_library(ADDRESS)
    assert (value(library, "a/b"), value(library, "top")) == (2, 1)
    publish(hub, tmp_path, {f"top{SUFFIX}": embedding(4)})
    assert value(open_library(ADDRESS), "top") == 4
    hub.shutdown()
    hub.server_close()
    library = open_library(ADDRESS)
    assert (names(library), value(library, "a/b"), value(library, "top")) == (["a/b", "top"], 2, 4)
    assert list_files(REPO, "*") == (hub.revision, [f"top{SUFFIX}"])  # A model's files must belong together.
    with pytest.raises(SetupError, match="the Hub cannot be reached"):
        open_library("hf-snapshot://owner/other")


def test_without_the_hub_a_file_is_found_in_an_older_revision(hub, tmp_path):
    file = download_file(REPO, f"top{SUFFIX}")
    publish(hub, tmp_path, {})
    download_file(REPO, f"a/b{SUFFIX}")
    hub.refusal = "", 403, {}
    assert download_file(REPO, f"top{SUFFIX}") == file


@pytest.mark.parametrize("refusal", [("", 503, {}), ("cursor=4", 429, {}), ("cursor=2", None, {})])
def test_a_listing_that_fails_at_the_start_is_tried_again(hub, tmp_path, monkeypatch, caplog, refusal):
    monkeypatch.setattr(sources, "FIRST_RETRY_SECONDS", 0.001)
    monkeypatch.setattr(hub_module, "LISTING_SECONDS", 10 if refusal[1] else 0.1)
    (tmp_path / f"own{SUFFIX}").write_bytes(embedding(5))
    hub.refusal = refusal
    library = open_library(f"{ADDRESS}/**/*.safetensors", tmp_path)
    assert (names(library), library.default) == (["own"], "own")
    assert "cannot download the list of files" in caplog.text
    with pytest.raises(SetupError, match=r"unknown voice 'top'.*cannot download the list"):
        library.choose_default("top", ())
    hub.refusal = None
    monkeypatch.setattr(hub_module, "LISTING_SECONDS", 10)
    wait_until(lambda: names(library) == ["a/b", "c/d", "own", "top"])
    assert (library.default, value(library, "c/d")) == ("own", 3)


@pytest.mark.parametrize(
    ("status", "headers", "advice"),
    [
        (401, {"X-Error-Code": "GatedRepo"}, f"gated. Accept its terms at http.*/{REPO}, and set HF_TOKEN"),
        (403, {"X-Error-Code": "GatedRepo"}, "is gated"),
        (401, {}, "does not exist, or is private"),
        (404, {"X-Error-Code": "RepoNotFound"}, "does not exist, or is private"),
        (404, {"X-Error-Code": "EntryNotFound"}, "has no such file"),
        (401, {"X-Error-Message": "Invalid credentials in Authorization header"}, "not accept the token"),
        (403, {"X-Error-Message": "Access to this resource is disabled."}, "has disabled"),
    ],
)
def test_each_refusal_says_what_to_do(hub, status, headers, advice):
    library = open_library(ADDRESS)  # The Hub lists a gated repository to anyone.
    hub.refusal = "", status, headers
    for attempt in (
        lambda: value(library, "top"),
        lambda: sources.open_source(ADDRESS),
        lambda: list_files(REPO, "*"),
        lambda: download_file(REPO, "config.json"),
    ):
        with pytest.raises((SetupError, RequestError), match=f"HTTP {status}.*{advice}"):
            attempt()
