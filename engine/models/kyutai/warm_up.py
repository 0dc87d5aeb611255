"""Checks a way of running Kyutai's model against plain PyTorch."""

from statistics import mean
from typing import TYPE_CHECKING

import torch

from ..kernels.suite import PLAIN
from ..warm_up import Disagreement, check_audio
from .rehearsal import Forced, logit_errors, rehearse

if TYPE_CHECKING:
    from .model import DsmModel

FRAMES = 3
# The mean relative error. In 16 bits, rounding alone moves logits by a percent or two.
LOGIT_TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.05}
LEAST_AGREEMENT = 0.97  # Near-ties may fall either way.


def compare_with_plain(model: "DsmModel") -> None:
    got = rehearse(model, FRAMES)
    forced = Forced(got, PLAIN)
    with model.eagerly(forced):
        expected = rehearse(model, FRAMES)
    if not (error := logit_errors(got, expected).mean().item()) <= LOGIT_TOLERANCE[model.place.dtype]:
        raise Disagreement(f"their logits are {error:.1%} off the plain path's")
    check_audio(got.pcm, expected.pcm, torch.float32)
    if (agreement := mean(forced.agreements)) < LEAST_AGREEMENT:
        raise Disagreement(f"only {agreement:.0%} of their samples are the plain path's")
