"""How far a cheaper type moves the model's choices, when it is forced along the tokens that float32 chose."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

from ..engine.config import Config
from ..engine.dsm.model import DsmModel
from ..engine.dsm.rehearsal import Forced, Performance, logit_errors, rehearse
from ..engine.dsm.watch import WATCHED_ROWS


@dataclass(frozen=True)
class Divergence:
    """Means over all choices of an audio token."""

    dtype: str
    logit_error: float  # relative
    kl_divergence: float  # in nats, at the configured temperature
    same_best: float  # the share with the same likeliest token


def divergence(config: Config, dtypes: list[str], frames: int) -> list[Divergence]:
    def perform(dtype: str, script: Performance | None) -> Performance:
        model = DsmModel(WATCHED_ROWS, config.model_copy(update={"dtype": dtype}))
        with model.eagerly(Forced(script, model.place.kernels) if script else model.place.kernels):
            return rehearse(model, frames)

    exact = perform("float32", None)
    return [
        _compare(dtype, _audio(perform(dtype, exact)), _audio(exact), config.temp or 1) for dtype in dtypes
    ]


def _audio(performance: Performance) -> Performance:
    """The last choice is an audio token's, and the text's vocabulary has another size."""
    size = performance.choices[-1][0].shape[-1]
    return Performance([choice for choice in performance.choices if choice[0].shape[-1] == size])


def _compare(dtype: str, got: Performance, exact: Performance, temperature: float) -> Divergence:
    ours, theirs = (
        (torch.cat([logits[:, 0] for logits, _ in each.choices]).double() / temperature).log_softmax(-1)
        for each in (got, exact)
    )
    return Divergence(
        dtype,
        logit_errors(got, exact).mean().item(),
        F.kl_div(ours, theirs, reduction="batchmean", log_target=True).item(),
        (ours.argmax(-1) == theirs.argmax(-1)).double().mean().item(),
    )
