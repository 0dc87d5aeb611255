"""Keeps an encoder that is seldom used off the GPU."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

WARM_UP_SAMPLES = 48_000


class Staged:
    """Moves `module` to the device for each job, one job at a time, and back whatever happens."""

    def __init__(self, module: nn.Module, device: torch.device, stays: bool = False) -> None:
        self._module = module
        self._device = device
        self._stays = stays  # on the device
        # The encoder gets a CUDA stream of its own, so that ticks do not queue behind it. All jobs share that
        # stream, since cuBLAS keeps a workspace for each.
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._lock = threading.Lock()
        self._warm = False

    def __call__(self, signal: Tensor) -> Tensor:
        """Both the signal and the result are on the CPU."""
        with self._lock, torch.no_grad(), self._on_device():
            signal = signal.to(self._device)
            # A first pass picks kernels as it goes, and can round differently from the rest.
            if not self._warm:
                self._module(signal[..., :WARM_UP_SAMPLES])
                self._warm = True
            return self._module(signal).cpu()

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._stream:
                stack.enter_context(torch.cuda.device(self._device))  # Each thread has its own current one.
                stack.enter_context(torch.cuda.stream(self._stream))
            # What this frees stays with torch for the next job: returning it would stall the ticks.
            if not self._stays:
                stack.callback(self._module.to, "cpu")
            self._module.to(self._device)
            yield
