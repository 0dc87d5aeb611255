"""Settles on the fastest way of running a tick that works on this machine, and gives the right results."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..voices.errors import first_line
from .graphs import Capture, Stage
from .kernels.suite import PLAIN, Kernels
from .placement import Tuning

logger = logging.getLogger(__name__)

# The relative error. In 16 bits, rounding alone moves a codec's audio by a few percent.
PCM_TOLERANCE = {torch.float32: 0.01, torch.float16: 0.02, torch.bfloat16: 0.15}


class Disagreement(Exception):
    pass


def step_down(
    prepare: Callable[[Kernels, Capture | None], None],
    compare_with_plain: Callable[[], None],
    tuned: Kernels,
    capture: Capture | None,
) -> None:
    for kernels, graphs in dict.fromkeys([(tuned, capture), (PLAIN, capture)]):
        if kernels is PLAIN and graphs is None:
            break
        try:
            prepare(kernels, graphs)
            compare_with_plain()
            return
        except Exception as error:  # Compilers and drivers fail in their own ways.
            way = f"the {kernels.name} kernels" + (" in graphs" if graphs else "")
            logger.warning("cannot use %s (%s): serving more slowly without", way, first_line(error))
    prepare(PLAIN, None)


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
    error = np.linalg.norm(np.subtract(got, expected)) / max(float(np.linalg.norm(expected)), 1e-30)
    if not error <= PCM_TOLERANCE[dtype]:
        raise Disagreement(f"their audio is {error:.1%} off the plain path's")
