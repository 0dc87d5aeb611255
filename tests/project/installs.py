"""`make test-installs`: installs the wheel afresh in several ways, and speaks and reads audio in each.

It needs the network, and nothing but the standard library and uv. Its arguments name the cases to run.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
import wave
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
OLDEST, NEWEST = "3.11", "3.14"
# The oldest release with a wheel for that Python. num2words needs docopt, which has never had one.
LOWEST = ["--resolution", "lowest-direct", "--only-binary", ":all:", "--no-binary", "docopt"]
# The Python, and uv's options. Without any options, pip installs it, and so keeps to moshi's bounds.
CASES = {
    "newest": (NEWEST, []),
    "newest-on-oldest-python": (OLDEST, []),
    "lowest": (OLDEST, LOWEST),
    "lowest-on-newest-python": (NEWEST, LOWEST),
    "pip": (OLDEST, None),
}
SHOWN = ("torch", "numpy", "av", "huggingface-hub", "aiohttp", "typer", "fastapi", "onnxruntime")
TEXT = "This copy has just been installed."
PATIENCE = 900  # seconds, for one command


def run(*command, cwd=ROOT):
    """In the checkout, uv reads what pyproject.toml says of moshi."""
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=PATIENCE)
    if done.returncode:
        raise RuntimeError(f"{' '.join(done.args)}\n{done.stdout}{done.stderr}")
    return done.stdout


def build_wheel(folder):
    """From a copy, since setuptools would pack whatever an earlier build left in `build/`."""
    junk = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
    run(UV, "build", "--wheel", "--out-dir", folder, shutil.copytree(ROOT, folder / "source", ignore=junk))
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(wheel, home, options, without=()):
    if options is None:
        return run(home / "bin" / "pip", "install", f"{wheel}[piper,kokoro]")
    (excludes := home / "excludes.txt").write_text("\n".join(without))
    # Only what is named here counts as direct, and a wheel's own requirements do not.
    direct = ["--requirements", "pyproject.toml", "--extra", "piper", "--extra", "kokoro", wheel]
    return run(UV, "pip", "install", "--python", home, "--excludes", excludes, *options, *direct)


def versions(home):
    found = json.loads(run(UV, "pip", "list", "--python", home, "--format", "json"))
    return ", ".join(f"{each['name']} {each['version']}" for each in found if each["name"] in SHOWN)


@contextmanager
def serving(voxtick, folder):
    with (log := folder / "server.log").open("w") as output:
        server = subprocess.Popen([voxtick, "serve", "--model", "piper", "--port", "0"], stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE
        while not (ready := re.search(r"Ready: ws://(\S+) ", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield ready[1]
    finally:
        server.terminate()
        server.wait()


def seconds_in(file):
    with wave.open(str(file)) as audio:
        samples = audio.readframes(audio.getnframes())
        assert any(samples), f"{file.name} is silent"
        return len(samples) / audio.getsampwidth() / audio.getframerate()


def check(wheel, home, python, options):
    def voxtick(*arguments):
        run(home / "bin" / "voxtick", *arguments, cwd=home)

    run(UV, "venv", "--no-project", "--python", python, *["--seed"] * (options is None), home)
    install(wheel, home, options, without=["torch", "moshi"])  # as `make serve` does without a GPU
    with serving(home / "bin" / "voxtick", home) as address:
        for name in ("piper.wav", "piper.mp3"):
            voxtick("say", TEXT, "--seed", 1, "--url", address, "-o", name)
        with urllib.request.urlopen(f"http://{address}/openapi.json") as reply:
            assert "/v1/audio/speech" in json.load(reply)["paths"]
    assert 1 < (seconds := seconds_in(home / "piper.wav")) < 5
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    run(home / "bin" / "python", "-c", example, cwd=home)
    assert 1 < seconds_in(home / "hello.wav") < 5

    install(wheel, home, options)
    # Random weights in the published layout, which moshi loads.
    voxtick("bench", "checkpoint", "tiny", "--size", "tiny")
    voxtick("say", "Hello.", "--model", "./tiny", "--n-q", 2, "-o", "kyutai.wav")
    assert seconds_in(home / "kyutai.wav") > 0
    (mimi,) = home.glob("tiny/tokenizer-*.safetensors")
    voxtick("codec", "encode", "piper.mp3", "--model", mimi, "-o", "codes.json")
    frames = len(json.loads((home / "codes.json").read_text())["codes"][0])
    assert abs(frames * 0.08 - seconds) < 0.2, f"{frames} frames for {seconds} s"


def main(names):
    if not set(names) <= set(CASES):
        sys.exit(f"the cases are {', '.join(CASES)}")
    # The first could hide the installed copy, and the second would have each command compile torch anew.
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        wheel = build_wheel(Path(folder))
        for name in names:
            started, (python, options) = time.monotonic(), CASES[name]
            with tempfile.TemporaryDirectory() as home:
                try:
                    check(wheel, Path(home), python, options)
                    outcome = f"passed in {time.monotonic() - started:.0f} s, with {versions(home)}"
                except (AssertionError, RuntimeError) as error:
                    outcome = f"FAILED: {error}"
                    failed.append(name)
            print(f"{name}, on Python {python}: {outcome}", flush=True)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
