"""Turns the configured device and type into torch's, or says why that cannot be."""

import torch

from ...voices.errors import SetupError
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
    default = "bfloat16" if device.type == "cuda" else "float32"
    return Placement(device, getattr(torch, config.dtype or default))
