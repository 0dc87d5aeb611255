"""Describes the machine, and names what it lacks. It runs as a process of its own, since it opens the GPU."""

import json
import os
import platform
import resource
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import psutil
import torch

from .plan import cores

OPEN_FILES = 4096  # for a socket to each of a few thousand callers
# The ptxas of CUDA 12.8, which the Triton of torch 2.9 brings, does not know these.
NEEDS_NEWER_PTXAS = ((10, 3), (12, 1))


def describe(device: torch.device) -> Iterator[tuple[str, str]]:
    yield "Python", f"{platform.python_version()}, {sys.executable}"
    yield "Packages", ", ".join(f"{name} {version(name)}" for name in ("voxtick", "torch", "moshi", "numpy"))
    yield "Host", f"{cores()} cores, {platform.machine()}, {psutil.virtual_memory().total / 2**30:.0f} GiB"
    if device.type == "cuda":
        major, minor = torch.cuda.get_device_capability(device)
        total = torch.cuda.get_device_properties(device).total_memory
        yield "GPU", f"{torch.cuda.get_device_name(device)}, sm_{major}{minor}, {total / 2**30:.0f} GiB"
        yield "CUDA", f"{torch.version.cuda}, with Triton {version('triton')}"


def faults(device: torch.device) -> Iterator[str]:
    if 0 <= (files := resource.getrlimit(resource.RLIMIT_NOFILE)[1]) < OPEN_FILES:
        yield f"a process may open only {files} files, and each caller needs one: raise ulimit -Hn"
    if device.type != "cuda":
        return
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        yield "Triton needs gcc or clang"
    if not Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h").exists():
        yield "Triton needs Python's headers, such as Debian's python3-dev"
    has_old_ptxas = version("triton").startswith("3.5.") and not os.environ.get("TRITON_PTXAS_PATH")
    if has_old_ptxas and torch.cuda.get_device_capability(device) in NEEDS_NEWER_PTXAS:
        yield "this Triton cannot build for this GPU: use torch 2.11, or see docs/benchmarks/gpu-check.md"


if __name__ == "__main__":
    chosen = torch.device(sys.argv[1])
    torch.ones(1, device=chosen).add_(1).item()  # An old driver lists its GPUs, and fails here.
    Path(sys.argv[2]).write_text(
        json.dumps({"facts": list(describe(chosen)), "faults": list(faults(chosen))})
    )
