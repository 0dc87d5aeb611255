"""How far a cheaper type moves the model's choices, when it is forced along the tokens that float32 chose."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

from ..engine.interface.config import Config
from ..engine.models.kyutai.device.watch import WATCHED_ROWS
from ..engine.models.kyutai.model import KyutaiModel
from ..engine.models.kyutai.rehearsal import Forced, Rehearsal, logit_errors, rehearse

CHEAPER_TYPES = {"cpu": ["bfloat16", "int8", "int4"], "cuda": ["bfloat16", "float16"]}


@dataclass(frozen=True)
class Divergence:
    """Means over all choices of an audio token. The text head's are over those of a text token."""

    dtype: str
    logit_error: float  # relative
    kl_divergence: float  # in nats, at the configured temperature
    same_best: float  # the share with the same likeliest token


def divergence(config: Config, dtypes: list[str], frames: int) -> list[Divergence]:
    exact = perform(config, "float32", frames, None)
    return [compare(dtype, perform(config, dtype, frames, exact), exact, config) for dtype in dtypes]


def perform(config: Config, dtype: str, frames: int, script: Rehearsal | None) -> Rehearsal:
    model = KyutaiModel(WATCHED_ROWS, config.model_copy(update={"dtype": dtype}))
    with model.eagerly(Forced(script, model.place.kernels) if script else model.place.kernels):
        return rehearse(model, frames)


def _choices(rehearsal: Rehearsal, of_text: bool) -> Rehearsal:
    """The last choice is an audio token's, and the text's vocabulary has another size."""
    size = rehearsal.choices[-1][0].shape[-1]
    return Rehearsal([choice for choice in rehearsal.choices if (choice[0].shape[-1] != size) == of_text])


def compare(
    dtype: str, got: Rehearsal, exact: Rehearsal, config: Config, of_text: bool = False
) -> Divergence:
    got, exact, temperature = _choices(got, of_text), _choices(exact, of_text), config.temp or 1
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
