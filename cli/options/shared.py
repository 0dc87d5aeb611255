"""Options that several commands share, and the choice of model and device."""

import ctypes
import os
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

import typer

from ...common.errors import SetupError
from ...engine.interface.config import DEVICES_PATTERN, KYUTAI_MODEL, parse_config
from ...engine.interface.family import ModelFamily
from ...engine.models.piper.family import PIPER
from ...engine.models.registry import FAMILIES
from ...gateway.text.markup.kinds import MARKUP_KINDS, MarkupKind


def option(name: str, help: str, *aliases: str, **settings: Any) -> Any:
    """`--name`, which can also come from VOXTICK_NAME."""
    return typer.Option(
        f"--{name}", *aliases, envvar=f"VOXTICK_{name.upper().replace('-', '_')}", help=help, **settings
    )


ModelOption = Annotated[
    str | None,
    option("model", f"A Hub id, a path, piper or kokoro. Default: {KYUTAI_MODEL} with a GPU, else piper."),
]
VoicesOption = Annotated[
    list[str] | None,
    # Not through `option`, which would cut the variable at each space.
    typer.Option(
        "--voices", help="A folder of voices, or hf-snapshot://OWNER/REPO. Repeatable. Also VOXTICK_VOICES."
    ),
]
VoiceEncoderOption = Annotated[
    Path | None, option("voice-encoder", "Kyutai's *_mimi_voice.safetensors, to make embeddings from audio.")
]
DeviceOption = Annotated[
    str | None, option("device", "cpu, cuda or cuda:N. Default: cuda if there is a GPU.")
]
DtypeOption = Annotated[
    str | None,
    option("dtype", "Default: bfloat16 on a GPU, float32 on a CPU. Also float16, or int8 or int4 on a CPU."),
]
MimiDtypeOption = Annotated[
    str | None,
    option("codec-dtype", "Mimi's type in Kyutai's model: float16, the default on a GPU, or float32."),
]
CodebooksOption = Annotated[
    int | None, option("n-q", "Codebooks to generate; fewer is faster. Default: all.", min=1)
]
EagerOption = Annotated[bool, option("eager", "Run plain PyTorch: no graphs and no compiled kernels.")]
LanguageOption = Annotated[
    str | None, option("language", "A tag such as en or es-MX, for reading numbers. Default: the voice's.")
]
KeepMarkupOption = Annotated[
    list[str] | None,
    option("keep-markup", f"Read this as plain text: {', '.join(MARKUP_KINDS)}. Repeatable.", metavar="KIND"),
]
PronunciationsOption = Annotated[
    Path | None, option("pronunciations", "A TOML or JSON file of words and their respellings.")
]


def voice_folders(given: list[str] | None) -> list[str]:
    return list(filter(None, given or os.environ.get("VOXTICK_VOICES", "").split(",")))


def markup_kinds(given: list[str] | None) -> list[MarkupKind]:
    names = [name for text in given or () for name in text.split(",") if name]
    for name in names:
        if name not in MARKUP_KINDS:
            raise SetupError(f"--keep-markup takes {', '.join(MARKUP_KINDS)}, not {name!r}")
    return [kind for kind in MARKUP_KINDS if kind in names]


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


class ModelChoice(NamedTuple):
    family: ModelFamily
    source: str
    device: str
    reason: str

    def __str__(self) -> str:
        return f"Model: {self.source} on {self.device}, {self.reason}"


def choose_model(
    model: str | None, device: str | None, file_device: str | None = None, config_path: object = None
) -> ModelChoice:
    """Fills in the model or the device that the user left out, and recognises the model's family.

    `file_device` is a config file's. Unlike `device`, it gives way to a model that runs only on a CPU.
    """

    def family_of(source: str) -> ModelFamily:
        return FAMILIES.recognise(parse_config({"hf_repo": source, "config_path": config_path}))

    family = family_of(model) if model else None
    device = device or ("cpu" if family and family.cpu_only else file_device)
    if device and not re.fullmatch(DEVICES_PATTERN, device):
        raise SetupError(f"unknown device {device!r}: use cpu, cuda, cuda:N or a list such as cuda:0,cuda:1")
    chosen = device or default_device()
    if model and family:
        return ModelChoice(family, model, chosen, "as asked")
    if "cuda" in chosen:
        return ModelChoice(family_of(KYUTAI_MODEL), KYUTAI_MODEL, chosen, "the default with a CUDA GPU")
    when = "on this device" if device else "when no CUDA GPU is found"
    return ModelChoice(PIPER, PIPER.name, chosen, f"the default {when}")
