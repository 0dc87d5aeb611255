"""How a source is told to be of one family of models."""

import asyncio
import json
import shutil
import subprocess
import sys
import threading

import httpx
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from voxtick.cli.options.first_models import first_models
from voxtick.cli.options.moshi_config import MoshiConfig
from voxtick.common.errors import RequestError, SetupError
from voxtick.engine.interface import source as source_module
from voxtick.engine.interface.config import Config
from voxtick.engine.interface.messages import Load
from voxtick.engine.models.hum import HUM, HumFamily
from voxtick.engine.models.registry import FAMILIES
from voxtick.gateway.api.registry import DIALECTS
from voxtick.gateway.models.sources import AllowedSources
from voxtick.gateway.session.gateway import Gateway
from voxtick.gateway.settings import Settings
from voxtick.gateway.web.app import create_app


def recognise(source):
    return FAMILIES.recognise(Config(hf_repo=source))


@pytest.fixture
def hub(monkeypatch):
    """The names of each repository's files."""
    repos = {}

    def list_files(repo, pattern):
        if repo not in repos:
            raise SetupError("the Hub cannot be reached")
        return "0" * 40, repos[repo]

    monkeypatch.setattr(source_module, "list_files", list_files)
    return repos


@pytest.mark.parametrize(
    ("codec", "name"), [("mimi", "model.safetensors"), ("fish", "mine.pt"), ("s3", "mine.ckpt")]
)
def test_a_codec_that_is_alone_in_its_folder_may_have_any_name(codec_file, tmp_path, codec, name):
    shutil.copy(codec_file(codec), tmp_path / name)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": codec}))
    assert recognise(tmp_path).name == "codec"


def test_a_damaged_lone_file_is_left_for_the_codecs_loader_to_explain(codec_file, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(codec_file("mimi").read_bytes()[:100_000])
    assert recognise(tmp_path).name == "codec"


@pytest.mark.parametrize("name", ["model.safetensors", "model.pt"])
def test_another_models_lone_file_is_not_a_codec(tmp_path, name):
    if name == "model.pt":
        torch.save({"text_linear.weight": torch.ones(1)}, tmp_path / name)
    else:
        save_file({"text_linear.weight": np.ones(1)}, tmp_path / name)
    assert recognise(tmp_path).name != "codec"


@pytest.mark.parametrize(
    ("lost", "named"),
    [
        (["config.json", "tokenizer-*"], "config.json"),
        (["config.json", "dsm_tts_*"], "config.json"),
        (["dsm_tts_*"], "dsm_tts_.*"),
        (["tokenizer-*"], "tokenizer-.*"),
    ],
)
def test_a_checkpoint_with_one_file_of_weights_left_is_told_what_it_lacks(checkpoint, tmp_path, lost, named):
    folder = shutil.copytree(checkpoint, tmp_path / "copy", ignore=shutil.ignore_patterns(*lost))
    with pytest.raises(SetupError, match=f"the checkpoint file .*/{named} does not exist"):
        recognise(folder).load(1, Config(hf_repo=folder, device="cpu"))


def test_sources_on_the_hub(hub):
    hub["a/mimi"] = ["README.md", "model.safetensors"]
    hub["a/partial"] = ["model.safetensors", "tokenizer_spm_32k_3.model"]
    sources = ["a/mimi", "hf://a/partial/model.safetensors", "a/partial", "a/unreachable"]
    assert [recognise(source).name for source in sources] == ["codec", "codec", "kyutai", "kyutai"]


def test_a_source_that_names_nothing():
    with pytest.raises(
        SetupError, match=r"'pipr' is neither a folder, a Hub id .*, nor 'piper' or 'kokoro'$"
    ):
        recognise("pipr")


def test_starting_with_a_codec_from_the_hub_allows_its_owner_and_no_other(hub):
    hub["nvidia/nano"] = ["nano.nemo"]
    models, _ = first_models(MoshiConfig(), {"hf_repo": "nvidia/nano", "device": "cpu"}, None, None)
    allowed = AllowedSources([], [], models["nano"], FAMILIES)
    assert allowed.model("nvidia/other") == "nvidia/other"
    with pytest.raises(RequestError, match="--hub-owner"):
        allowed.model("kyutai/mimi")


def test_the_model_api_recognises_only_an_allowed_source_and_not_on_the_event_loop(monkeypatch):
    asked = []

    def record(config):
        asked.append((config.hf_repo, threading.current_thread() is threading.main_thread()))
        raise SetupError("no further")

    async def put(source):
        settings = Settings(admin_keys=("key",), hub_owners=("friend",))
        gateway = Gateway({"hum": [Load(HUM, 1, Config(hf_repo="hum"))]}, settings, FAMILIES)
        gateway.models.is_starting = False
        transport = httpx.ASGITransport(create_app(gateway, DIALECTS))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            headers = {"Authorization": "Bearer key"}
            return (await client.put("/v1/models/new", json={"source": source}, headers=headers)).status_code

    monkeypatch.setattr(FAMILIES, "recognise", record)
    assert [asyncio.run(put(source)) for source in ("stranger/model", "friend/model")] == [403, 422]
    assert asked == [("friend/model", False)]


def test_the_registry_imports_no_models_own_packages():
    program = "import sys, voxtick.engine.models.registry; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "moshi", "piper", "onnxruntime", "espeakng_loader"} & set(imported)


def test_two_families_cannot_share_a_name():
    with pytest.raises(ValueError, match="already"):
        FAMILIES.add(HumFamily())
