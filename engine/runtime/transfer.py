"""Copies between host and device that do not make the host wait. A copy from unpinned memory would."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor


def upload(values: Any, device: torch.device, dtype: torch.dtype = torch.long) -> Tensor:
    return _staged(values, device, dtype).to(device, non_blocking=True)


def write(target: Tensor, values: Any) -> None:
    target.copy_(_staged(values, target.device, target.dtype), non_blocking=True)


def _staged(values: Any, device: torch.device, dtype: torch.dtype) -> Tensor:
    # numpy reads lists several times faster than torch. Torch keeps pinned memory until its copy is done.
    host = torch.from_numpy(np.array(values)).to(dtype)
    return host.pin_memory() if device.type == "cuda" else host


def download(source: Tensor) -> Callable[[], np.ndarray]:
    """Start copying the values that `source` has now. The result waits for them."""
    snapshot = source.clone()
    if not source.is_cuda:
        return snapshot.numpy
    host = torch.empty_like(snapshot, device="cpu", pin_memory=True)
    stream = _copy_stream(source.device)
    stream.wait_stream(torch.cuda.current_stream(source.device))
    with torch.cuda.device(source.device), torch.cuda.stream(stream):
        host.copy_(snapshot, non_blocking=True)
    snapshot.record_stream(stream)
    copied = stream.record_event()

    def wait() -> np.ndarray:
        copied.synchronize()
        return host.numpy()

    return wait


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    """Copies get a stream of their own, so that the next tick can run beside them."""
    return torch.cuda.Stream(device)
