"""Picks the tuned kernels for a device."""

import ctypes
import logging
from dataclasses import replace

import torch

from ...common.errors import first_line
from ..kernels.cpu.build import BuildError, library
from ..kernels.cpu.linear import PackedLinear
from ..kernels.cpu.operations import CpuKernels
from ..kernels.linear import Norm, TorchLinear, Weights
from .placement import Placement, Tuning

logger = logging.getLogger(__name__)


def tuned(place: Placement) -> Placement:
    """The placement with its device's tuned kernels.

    The C++ kernels compute in float32, so for them bfloat16 is only a way to store the weights.
    """
    if place.device.type != "cpu" or place.dtype != torch.bfloat16:
        return replace(place, tuning=tuning_for(place.device, place.dtype))
    tuning = tuning_for(place.device, torch.float32)
    if tuning.library is None:
        return replace(place, tuning=tuning)
    return Placement(place.device, torch.float32, "bfloat16", tuning)


def tuning_for(device: torch.device, dtype: torch.dtype) -> Tuning:
    try:
        if device.type == "cuda":
            from ..kernels.cuda.operations import TritonKernels

            return Tuning(TritonKernels())
        if device.type == "cpu" and dtype == torch.float32:
            built = library()
            _check_products(built)
            return Tuning(CpuKernels(built), built)
        return Tuning()
    except ImportError as error:
        reason, advice = f"cannot load Triton ({first_line(error)})", "serving more slowly without it"
    except BuildError as error:
        reason, advice = f"cannot build the CPU kernels ({error})", "install g++ for about 3 times the speed"
    logger.warning("%s: %s", reason, advice)
    return Tuning(degraded=reason)


def _check_products(built: ctypes.CDLL) -> None:
    """Warm-up checks the other kernels, but by then the weights have only their packed form."""
    random = torch.Generator().manual_seed(0)
    matrix, x = torch.randn(70, 300, generator=random), torch.randn(8, 300, generator=random)
    norm = Norm(x[0], x[1], 1e-5)
    weights = Weights(matrix, matrix[:, 0], norm, gated=True)
    for storage in (None, "bfloat16", "int8", "int4"):
        expected = TorchLinear(weights, storage)(x)
        if not (PackedLinear(built, weights, storage)(x) - expected).norm() <= 1e-3 * expected.norm():
            raise BuildError("their products are wrong on this CPU")
