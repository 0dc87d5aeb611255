"""Turns the configured device and type into torch's, or says why that cannot be."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ...common.errors import SetupError, first_line
from ..interface.config import Config
from .placement import Placement

NO_CUDA = "install a build of it that has CUDA"


def choose_placement(config: Config) -> Placement:
    try:
        device = torch.device(config.device)
    except RuntimeError:
        raise SetupError(f"unknown device {config.device!r}: use cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        fault = f"check that the driver supports CUDA {torch.version.cuda}" if torch.version.cuda else NO_CUDA
        raise SetupError(f"torch {torch.__version__} finds no GPU {config.device!r}: {fault}, or use 'cpu'")
    try:
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)  # Otherwise torch also makes a context on the first GPU.
        torch.ones(1, device=device).add_(1)  # An old driver lists its GPUs, and fails here.
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SetupError(
            f"torch cannot use {config.device!r} ({first_line(error)}): use another device"
        ) from None
    if config.dtype not in ("int8", "int4"):
        return Placement(device, getattr(torch, config.dtype or _default_type(device)))
    if device.type != "cpu":
        raise SetupError(f"{config.dtype} is for the CPU: on a GPU, use bfloat16")
    return Placement(device, torch.float32, config.dtype)


def _default_type(device: torch.device) -> str:
    if device.type != "cuda":
        return "float32"
    # Before Ampere, as on a T4 or V100, bfloat16 is emulated.
    return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float16"


def codec_type(config: Config, place: Placement) -> torch.dtype:
    """The type of the Mimi in Kyutai's model. It is never bfloat16, whose rounding is audible."""
    if config.codec_dtype:
        return getattr(torch, config.codec_dtype)
    return torch.float16 if place.device.type == "cuda" and place.dtype != torch.float32 else torch.float32


@contextmanager
def explain_out_of_memory(place: Placement, slots: int | None) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # The CPU's allocator has no error type of its own.
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            what = f"{slots} slots: use fewer" if slots else "the model"
            raise SetupError(f"{place.device} has too little memory for {what}") from None
        raise
