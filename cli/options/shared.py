"""Options that several commands share, and the choice of model and device."""

import ctypes
import os
import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from ..engine.config import BUILT_IN_MODELS, DEVICES_PATTERN, KYUTAI_MODEL, PIPER_MODEL
from ..voices.errors import SetupError


def option(name: str, help: str, *aliases: str, **settings: Any) -> Any:
    """`--name`, which can also come from VOXTICK_NAME."""
    return typer.Option(
        f"--{name}", *aliases, envvar=f"VOXTICK_{name.upper().replace('-', '_')}", help=help, **settings
    )


Model = Annotated[
    str | None,
    option("model", f"A Hub id, a path or 'piper'. Default: {KYUTAI_MODEL} with a GPU, else piper."),
]
Voices = Annotated[
    list[str] | None,
    # Not through `option`, which would cut the variable at each space.
    typer.Option(
        "--voices", help="A folder of voices, or hf-snapshot://OWNER/REPO. Repeatable. Also VOXTICK_VOICES."
    ),
]
VoiceEncoder = Annotated[
    Path | None, option("voice-encoder", "Kyutai's *_mimi_voice.safetensors, to make embeddings from audio.")
]
Device = Annotated[str | None, option("device", "cpu, cuda or cuda:N. Default: cuda if there is a GPU.")]
Dtype = Annotated[
    str | None,
    option("dtype", "Default: bfloat16 on a GPU, float32 on a CPU. Also float16, or int8 on a CPU."),
]
Codebooks = Annotated[
    int | None, option("n-q", "Codebooks to generate; fewer is faster. Default: all.", min=1)
]
Eager = Annotated[bool, option("eager", "Run plain PyTorch: no graphs and no compiled kernels.")]
Language = Annotated[str | None, option("language", "en or fr, to spell out numbers. Default: leave them.")]
PronunciationsFile = Annotated[
    Path | None, option("pronunciations", "A TOML or JSON file of words and their respellings.")
]


def voice_folders(given: list[str] | None) -> list[str]:
    return list(filter(None, given or os.environ.get("VOXTICK_VOICES", "").split(",")))


def server_url(url: str, scheme: str, route: str) -> str:
    """Takes the server's address with or without a scheme and a route."""
    parts = urlsplit(url if "://" in url else f"ws://{url}")
    root = parts.path.rstrip("/").removesuffix("/v1/stream").removesuffix("/api/tts_streaming")
    return parts._replace(
        scheme=scheme + "s" * (parts.scheme in ("https", "wss")), path=root + route
    ).geturl()


def has_gpu() -> bool:
    """Asks the driver, because importing torch takes seconds and the gateway does without it."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def default_device() -> str:
    return "cuda" if has_gpu() else "cpu"


def choose_model(model: str | None, device: str | None) -> tuple[str, str, str]:
    """Returns the model, the device, and a line that says which they are and why."""
    if device and not re.fullmatch(DEVICES_PATTERN, device):
        raise SetupError(f"unknown device {device!r}: use cpu, cuda, cuda:N or a list such as cuda:0,cuda:1")
    chosen = device or ("cpu" if model in BUILT_IN_MODELS else default_device())
    if model:
        reason = "as asked"
    elif "cuda" in chosen:
        model, reason = KYUTAI_MODEL, "the default with a CUDA GPU"
    else:
        model = PIPER_MODEL
        reason = f"the default {'on this device' if device else 'when no CUDA GPU is found'}"
    return model, chosen, f"Model: {model} on {chosen}, {reason}"
