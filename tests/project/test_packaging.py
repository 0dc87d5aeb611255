"""Installed outside the checkout, voxtick serves."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import pytest
from support.serving import running_server

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # It could put another copy ahead of the installed one.
    junk = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=junk)


def wheel_of(requirement, folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, requirement], check=True)
    (wheel,) = folder.glob("voxtick-*.whl")
    return wheel


def files_in(folder):
    return {file.relative_to(folder) for file in folder.rglob("[!.]*.*") if file.suffix != ".pyc"}


def git_url(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run(["git", *identity, *command], cwd=folder, check=True)
    return f"git+{folder.as_uri()}"


def test_a_copy_that_was_installed_from_git_serves_without_a_compiler(source, checkpoint, tmp_path):
    """`make test-installs` builds a wheel from the folder, and has it speak with Piper too."""
    wheel = wheel_of(git_url(source), tmp_path)
    shutil.rmtree(source)
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    subprocess.run([*PIP, "--python", python, "install", "--no-deps", "--no-index", wheel], check=True)
    # Borrow the dependencies. A path added this way does not bring the editable install along.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    where = [python, "-c", "import voxtick.engine; print(voxtick.engine.__file__)"]
    assert subprocess.check_output(where, cwd=tmp_path, text=True).startswith(str(packages))
    for folder in ("bench", "cli", "common", "engine", "gateway", "local", "voices"):
        assert files_in(packages / "voxtick" / folder) == files_in(ROOT / folder)

    command, no_compiler = [home / "bin" / "voxtick"], {"CXX": "/no/compiler"}
    with running_server("--model", checkpoint, command=command, **no_compiler) as server:
        reply = server.say("It works.")
        assert {httpx.get(f"{server.url}/{path}").status_code for path in ("", "playground/page.js")} == {200}
    assert reply.words == ["It", "works."]
    assert reply.pcm.std() > 0.01
