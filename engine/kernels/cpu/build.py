"""Compiles the C++ files for this machine's CPU, once, and keeps the result on disk."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from ....common.errors import VoxtickError, first_line

SOURCES = Path(__file__).parent
FLAGS = ("-std=c++17", "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math", "-fopenmp")
COMPILE_SECONDS = 300


class BuildError(VoxtickError):
    pass


@cache
def library(target: str = "-march=native") -> ctypes.CDLL:
    """Import torch first, so that the kernels share its threads."""
    command = [*shlex.split(os.environ.get("CXX") or "c++"), *FLAGS, target]
    try:
        name = f"kernels-{_fingerprint(command)}.so"
        try:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "voxtick")
            folder.mkdir(parents=True, exist_ok=True)
            return _load(command, folder / name)
        except (OSError, RuntimeError):  # A container may have no home, or a read-only one.
            with tempfile.TemporaryDirectory() as scratch:
                return _load(command, Path(scratch, name))
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BuildError(first_line(error)) from error


def _fingerprint(command: list[str]) -> str:
    """The predefined macros name the compiler and the CPU's features, so machines can share a home folder."""
    macros = _run([*command, "-dM", "-E", "-x", "c++", os.devnull])
    sources = [file.read_text() for file in sorted(SOURCES.iterdir()) if file.suffix in (".cpp", ".h")]
    return hashlib.sha256(repr((command, sorted(macros.splitlines()), sources)).encode()).hexdigest()[:16]


def _load(command: list[str], file: Path) -> ctypes.CDLL:
    if not file.exists():
        # Renamed when whole, since another process may be building it too.
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            built = Path(scratch, file.name)
            _run([*command, "-shared", "-fPIC", *map(str, SOURCES.glob("*.cpp")), "-o", str(built)])
            built.replace(file)
    return ctypes.CDLL(str(file))


def _run(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=COMPILE_SECONDS)
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        raise BuildError(f"{command[0]} failed: {next(iter(errors), done.stderr.strip())[:200]}")
    return done.stdout
