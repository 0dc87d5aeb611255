"""Turns the configured device and type into torch's, or says why that cannot be."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..voices.errors import SetupError, first_line
from .config import Config
from .placement import Placement


def choose_placement(config: Config) -> Placement:
    try:
        device = torch.device(config.device)
    except RuntimeError:
        raise SetupError(f"unknown device {config.device!r}: use cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SetupError(
            f"torch {torch.__version__} finds no GPU {config.device!r}: check the driver, or use 'cpu'"
        )
    try:
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)  # Otherwise torch also makes a context on the first GPU.
        torch.ones(1, device=device).add_(1)  # An old driver lists its GPUs, and fails here.
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SetupError(
            f"torch cannot use {config.device!r} ({first_line(error)}): use another device"
        ) from None
    if (int8 := config.dtype == "int8") and device.type != "cpu":
        raise SetupError("int8 is for the CPU: on a GPU, use bfloat16")
    default = "bfloat16" if device.type == "cuda" else "float32"
    return Placement(device, torch.float32 if int8 else getattr(torch, config.dtype or default), int8)


@contextmanager
def fitting(place: Placement, slots: int | None) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # The CPU's allocator has no error type of its own.
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            what = f"{slots} slots: use fewer" if slots else "the model"
            raise SetupError(f"{place.device} has too little memory for {what}") from None
        raise
