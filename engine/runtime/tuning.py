"""Picks the tuned kernels for a device."""

import ctypes
import logging

import torch

from ..voices.errors import first_line
from .kernels.cpu.build import BuildError, library
from .kernels.cpu.linear import PackedLinear
from .kernels.cpu.operations import CpuKernels
from .kernels.linear import Norm, TorchLinear, Weights
from .placement import Tuning

logger = logging.getLogger(__name__)


def tuning_for(device: torch.device, dtype: torch.dtype) -> Tuning:
    try:
        if device.type == "cuda":
            from .kernels.cuda.operations import TritonKernels

            return Tuning(TritonKernels())
        if device.type == "cpu" and dtype == torch.float32:
            built = library()
            _check_products(built)
            return Tuning(CpuKernels(built), built)
    except ImportError as error:
        logger.warning("cannot load Triton (%s): serving more slowly without it", first_line(error))
    except BuildError as error:
        logger.warning("cannot build the CPU kernels (%s): install g++ for about 3 times the speed", error)
    return Tuning()


def _check_products(built: ctypes.CDLL) -> None:
    """Warm-up checks the other kernels, but by then the weights have only their packed form."""
    random = torch.Generator().manual_seed(0)
    matrix, x = torch.randn(70, 300, generator=random), torch.randn(8, 300, generator=random)
    norm = Norm(x[0], x[1], 1e-5)
    for values, int8 in ((matrix, False), (matrix.bfloat16().float(), False), (matrix, True)):
        weights = Weights(values, matrix[:, 0], norm, gated=True)
        expected = TorchLinear(weights, int8)(x)
        if not (PackedLinear(built, weights, int8)(x) - expected).norm() <= 1e-3 * expected.norm():
            raise BuildError("their products are wrong on this CPU")
