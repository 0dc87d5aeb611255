"""Keeps an encoder that is seldom used off the GPU."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class Staged:
    """Moves `module` to the device for each job, one job at a time, and back whatever happens."""

    def __init__(self, module: nn.Module, encode: Callable[[Tensor], Tensor], device: torch.device) -> None:
        self._module = module
        self._encode = encode
        self._device = device
        self._lock = threading.Lock()
        self._warm = False

    def __call__(self, signal: Tensor) -> Tensor:
        """From the CPU, to the CPU."""
        with self._lock, torch.no_grad(), self._on_device():
            signal = signal.to(self._device)
            if (
                not self._warm
            ):  # A first pass picks kernels as it goes, and can round differently from the rest.
                self._encode(signal)
                self._warm = True
            return self._encode(signal).cpu()

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        on_gpu = self._device.type == "cuda"
        # On a stream of its own, so that ticks do not queue behind it.
        with torch.cuda.stream(torch.cuda.Stream(self._device) if on_gpu else None):
            try:
                self._module.to(self._device)
                yield
            finally:
                self._module.to("cpu")
        if on_gpu:
            torch.cuda.empty_cache()
