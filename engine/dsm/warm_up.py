"""Settles on the fastest way of running a tick that works on this machine, and gives the right results."""

import logging
from statistics import mean
from typing import TYPE_CHECKING

import torch

from ...voices.errors import first_line
from ..graphs import Capture
from ..kernels.suite import PLAIN
from .rehearsal import Forced, logit_errors, pcm_error, rehearse

if TYPE_CHECKING:
    from .model import DsmModel

logger = logging.getLogger(__name__)

FRAMES = 3
# The mean relative error. In 16 bits, rounding alone moves logits by a percent or two.
LOGIT_TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.05}
PCM_TOLERANCE = 0.01
LEAST_AGREEMENT = 0.97  # Near-ties may fall either way.


class Disagreement(Exception):
    pass


def warm_up(model: "DsmModel", capture: Capture | None) -> None:
    tuned = model.place.kernels
    for kernels, graphs in dict.fromkeys([(tuned, capture), (PLAIN, capture)]):
        if kernels is PLAIN and graphs is None:
            break
        try:
            model.prepare(kernels, graphs)
            _compare_with_plain(model)
            return
        except Exception as error:  # Compilers and drivers fail in their own ways.
            way = f"the {kernels.name} kernels" + (" in graphs" if graphs else "")
            logger.warning("cannot use %s (%s): serving more slowly without", way, first_line(error))
    model.prepare(PLAIN, None)


def _compare_with_plain(model: "DsmModel") -> None:
    got = rehearse(model, FRAMES)
    forced = Forced(got, PLAIN)
    with model.eagerly(forced):
        expected = rehearse(model, FRAMES)
    if not (error := logit_errors(got, expected).mean().item()) <= LOGIT_TOLERANCE[model.place.dtype]:
        raise Disagreement(f"their logits are {error:.1%} off the plain path's")
    if not (error := pcm_error(got, expected)) <= PCM_TOLERANCE:
        raise Disagreement(f"their audio is {error:.1%} off the plain path's")
    if (agreement := mean(forced.agreements)) < LEAST_AGREEMENT:
        raise Disagreement(f"only {agreement:.0%} of their samples are the plain path's")
