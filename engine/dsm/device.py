"""Turns the configured device and type into torch's, or says why that cannot be."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ...voices.errors import SetupError, first_line
from ..config import Config
from ..layers import Placement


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
        torch.ones(1, device=device).add_(1)  # An old driver lists its GPUs, and fails here.
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SetupError(
            f"torch cannot use {config.device!r} ({first_line(error)}): use another device"
        ) from None
    default = "bfloat16" if device.type == "cuda" else "float32"
    return Placement(device, getattr(torch, config.dtype or default))


@contextmanager
def fitting(place: Placement, slots: int) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # The CPU's allocator has no error type of its own.
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise SetupError(f"{place.device} has too little memory for {slots} slots: use fewer") from None
        raise
