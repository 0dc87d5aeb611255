"""What a tick asks of the machine, beside what the machine can give."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

import torch
from torch import Tensor

from ..engine.codecs.stepper import Stepper
from ..engine.kernels.cpu.linear import PackedLinear
from ..engine.kernels.linear import Linear, TorchLinear
from ..engine.kernels.suite import PLAIN
from ..engine.models.kyutai.model import KyutaiModel
from ..engine.runtime.placement import Placement

STREAMED_BYTES = 2**29  # far more than any cache holds
TRIES = 5


@dataclass(frozen=True)
class Rates:
    gb_per_second: float
    gflop_per_second: float


def achieved(model: KyutaiModel | Stepper, rows: int) -> Rates:
    """The weights read and the products taken by the linear layers, over the time of the whole tick."""
    weight_bytes = products = 0
    kind = PackedLinear if model.place.tuning.library else TorchLinear
    call: Callable[..., Tensor] = kind.__call__

    def counted(linear: Linear, x: Tensor, add_to: Tensor | None = None) -> Tensor:
        nonlocal weight_bytes, products
        weight_bytes += linear.weight_bytes
        products += linear.products * x.shape[:-1].numel()
        return call(linear, x, add_to)

    # The plain kernels, since the C++ ones run some linear layers without a call from Python.
    kernels = PLAIN if model.place.tuning.library else model.place.kernels
    with model.eagerly(kernels), mock.patch.object(kind, "__call__", counted):
        model.time_tick(rows)
    seconds = min(model.time_tick(rows) for _ in range(TRIES))
    return Rates(weight_bytes / seconds / 1e9, 2 * products / seconds / 1e9)


@torch.inference_mode()
def limits(place: Placement) -> Rates:
    """The best that PyTorch or our own linear layer reaches on work of just one kind."""
    side = 8192 if place.device.type == "cuda" else 1024
    square = place(torch.randn(side, side))
    tall = place(torch.ones(STREAMED_BYTES // side // place.dtype.itemsize, side))
    wide, deep = place.linear(square), place.linear(tall)

    def rate(amount: int, work: Callable[[], Tensor]) -> float:
        def timed() -> float:
            began = time.perf_counter()
            work().view(-1)[0].item()
            return time.perf_counter() - began

        return amount / min(timed() for _ in range(TRIES)) / 1e9

    return Rates(
        max(rate(tall.nbytes, tall.sum), rate(deep.weight_bytes, lambda: deep(square[:1]))),
        max(rate(2 * side**3, lambda: square @ square), rate(2 * side**3, lambda: wide(square))),
    )
