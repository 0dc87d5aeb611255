"""Checks a way of running Kyutai's model against plain PyTorch."""

from statistics import mean

import torch

from ...kernels.suite import PLAIN
from ...kernels.trials import Disagreement, Trials
from ...runtime.warm_up import check_audio
from .rehearsal import Forced, RehearsedModel, logit_errors, rehearse

FRAMES = 3
# The mean relative error. In 16 bits, rounding alone moves logits by a percent or two.
LOGIT_TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.02, torch.bfloat16: 0.05}
LEAST_AGREEMENT = 0.97  # Near-ties may fall either way.


def compare_with_plain(model: RehearsedModel) -> None:
    got = rehearse(model, FRAMES)
    forced = Forced(got, PLAIN)
    with model.stages.eagerly(forced):
        expected = rehearse(model, FRAMES)
    if not (error := logit_errors(got, expected).mean().item()) <= LOGIT_TOLERANCE[model.place.rounds_like]:
        raise Disagreement(f"their logits are {error:.1%} off the plain path's")
    check_audio(got.pcm, expected.pcm, model.network.codec_type)
    if (agreement := mean(forced.agreements)) < LEAST_AGREEMENT:
        raise Disagreement(f"only {agreement:.0%} of their samples are the plain path's")
    with model.stages.eagerly(Trials(model.place.kernels, model.max_rows)):
        model.time_tick(1)
