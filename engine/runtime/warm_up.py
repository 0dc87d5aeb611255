"""Settles on the fastest way of running a tick that works on this machine, and gives the right results."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import ArrayLike

from ...common.errors import first_line
from ..kernels.suite import PLAIN, Kernels
from ..kernels.trials import Disagreement
from .graphs import Capture, CudaCapture, Stage
from .placement import Tuning

logger = logging.getLogger(__name__)

# The relative error. In 16 bits, rounding alone moves a codec's audio by a few percent.
PCM_TOLERANCE = {torch.float32: 0.01, torch.float16: 0.02, torch.bfloat16: 0.15}
QUIETEST_RMS = 0.01  # A real model starts with silence, beside which any rounding would look large.


def step_down(
    prepare: Callable[[Capture | None], None],
    compare_with_plain: Callable[[], None],
    tuning: Tuning,
    stages: Sequence[Stage],
    capture: Capture | None,
) -> None:
    """Tries the tuned kernels, then the plain ones in graphs, and last the plain ones alone.

    The first that works is left in `tuning`, with the reason if it is not the fastest.
    """
    for kernels, graphs in dict.fromkeys([(tuning.kernels, capture), (PLAIN, capture)]):
        if kernels is PLAIN and graphs is None:
            break
        try:
            tuning.kernels = kernels
            prepare(graphs)
            compare_with_plain()
            return
        except Exception as error:  # Compilers and drivers fail in their own ways.
            reason = f"cannot use the {path_name(kernels, graphs is not None)} ({first_line(error)})"
        logger.warning("%s: serving more slowly without", reason)
        tuning.degraded = tuning.degraded or reason
        for stage in stages:
            stage.drop_graphs()
        if isinstance(capture, CudaCapture):
            capture.start_afresh()
    tuning.kernels = PLAIN
    prepare(None)


def path_name(kernels: Kernels, in_graphs: bool) -> str:
    return f"{kernels.name} kernels" + " in graphs" * in_graphs


def lengths_to_record(buckets: list[int], kernels: Kernels) -> list[int]:
    """Tuned kernels read only what each row has, so one graph serves every length."""
    return buckets if kernels is PLAIN else buckets[-1:]


@contextmanager
def eagerly(tuning: Tuning, kernels: Kernels, stages: Sequence[Stage]) -> Iterator[None]:
    """Set the graphs aside, and run these kernels."""

    def use(kernels: Kernels, replaying: bool) -> None:
        tuning.kernels = kernels
        for stage in stages:
            stage.replaying = replaying

    usual = tuning.kernels, stages[0].replaying
    use(kernels, False)
    try:
        yield
    finally:
        use(*usual)


def check_audio(got: ArrayLike, expected: ArrayLike, dtype: torch.dtype) -> None:
    loudness = max(float(np.sqrt(np.mean(np.square(expected)))), QUIETEST_RMS)
    error = np.sqrt(np.mean(np.square(np.subtract(got, expected)))) / loudness
    if not error <= PCM_TOLERANCE[dtype]:
        raise Disagreement(f"their audio is {error:.1%} off the plain path's")
