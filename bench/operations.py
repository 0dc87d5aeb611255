"""Counts the tensor operations in a tick of the GPU's path. It needs no GPU, since nothing is computed."""

from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from ..engine.dsm.model import DsmModel
from ..engine.kernels.cuda.operations import TritonKernels

ALLOCATIONS = ("empty", "new_empty", "empty_like")


@dataclass
class Counts:
    operations: int = 0
    launches: int = 0  # The operations that are neither views nor allocations.


class Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts = Counts()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace != "prim":  # questions such as a tensor's device
            self.counts.operations += 1
            self.counts.launches += not (func.is_view or func.overloadpacket.__name__ in ALLOCATIONS)
        return func(*args, **kwargs or {})


def count_operations(model: DsmModel) -> Counts:
    """`model` must not have weights packed for the CPU."""
    network, rows = model.network, torch.zeros(1, dtype=torch.long, device=model.place.device)
    with (
        model.eagerly(TritonKernels()),
        torch.inference_mode(),
        FakeTensorMode(allow_non_fake_inputs=True),
        Counter() as counter,
    ):
        network.text_stage(rows, 1)
        network.depth_stage(rows, network.codebooks)
        network.codec_stage(rows, 1)
    return counter.counts
