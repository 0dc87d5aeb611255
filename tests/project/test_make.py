"""What `make serve` chooses to install. `installs.py` does the installing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from voxtick.cli import needs_torch
from voxtick.cli.options import shared
from voxtick.common.errors import SetupError
from voxtick.engine import codecs
from voxtick.engine.interface.config import Config
from voxtick.engine.models.codec.family import CODEC
from voxtick.engine.models.kyutai.family import KYUTAI

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("arguments", "env", "gpu", "needed"),
    [
        ("", {}, False, False),
        ("", {}, True, True),
        ("--model piper --port 9000", {}, True, False),
        ("--device cpu", {}, True, False),
        ("--model=hum", {}, False, False),
        ("--model kyutai/tts-1.6b-en_fr", {}, False, True),
        ("", {"VOXTICK_MODEL": "kyutai/tts-1.6b-en_fr"}, False, True),
        ("--hub-owner nvidia", {}, False, True),
        ("--model-root .", {}, False, True),
        ("--model ./no/such/folder", {}, False, False),
    ],
)
def test_torch_is_installed_only_for_a_server_that_may_need_it(arguments, env, gpu, needed, monkeypatch):
    monkeypatch.setattr(shared, "has_gpu", lambda: gpu)
    done = CliRunner().invoke(needs_torch.app, arguments, env=env)
    assert (done.exit_code, done.stdout) == (0, "yes\n" * needed)


@pytest.mark.parametrize(
    ("gpus", "torch"),
    [
        ("580.65.06, 9.0", "torch>=2.10"),
        ("590.44.01, 12.0", "torch>=2.10"),
        ("570.172.08, 9.0", "torch>=2.10,<2.11"),
        ("580.65.06, 7.5\n580.65.06, 7.0", "torch>=2.10,<2.11"),
        ("NVIDIA-SMI has failed", "torch>=2.10"),
    ],
)
def test_torch_suits_the_driver_and_the_cards(gpus, torch, tmp_path):
    (smi := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{gpus}'")
    smi.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    plan = subprocess.check_output(["make", "--dry-run", "--always-make", "install"], cwd=ROOT, env=env)
    assert f" '{torch}'\n" in plan.decode()


def test_what_needs_torch_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for load in (lambda: codecs.load("a"), lambda: CODEC.load(1, Config()), lambda: KYUTAI.load(1, Config())):
        with pytest.raises(SetupError, match="run make install"):
            load()
