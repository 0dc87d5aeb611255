"""Prints what rounding each kind of layer to int4 costs, as docs/cpu.md reports.

`python tests/figures/int4_figures.py CHECKPOINT` measures Kyutai's model in that folder or Hub repository.
Random weights have no outliers, though, so without an argument it measures SmolLM2, a small trained
transformer with the blocks of Kyutai's backbone. That downloads 270 MB.
"""

import pydoc_data.topics
import sys
from typing import get_args
from unittest import mock

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from voxtick.bench.accuracy import compare, perform
from voxtick.engine.interface.config import Config
from voxtick.engine.kernels.linear import TorchLinear, Weights
from voxtick.engine.models.kyutai.device.precision import EXCEPTIONS, Kind

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS, FRAMES = 256, 4
KINDS = {
    "attention in": ("q_proj", "k_proj", "v_proj"),
    "attention out": ("o_proj",),
    "feed-forward in": ("gate_proj", "up_proj"),
    "feed-forward out": ("down_proj",),
    "text head": ("lm_head",),
}


def log_odds(model, tokens, storages):
    def rounded(storage):
        return lambda layer, inputs, _: TorchLinear(Weights(layer.weight), storage)(inputs[0])[None]

    hooks = [
        layer.register_forward_hook(rounded(storage))
        for kind, storage in storages.items()
        for name, layer in model.named_modules()
        if name.endswith(KINDS[kind])
    ]
    result = model(tokens).logits[0].log_softmax(-1)
    for hook in hooks:
        hook.remove()
    return result


@torch.inference_mode()
def measure_trained_transformer():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    text = " ".join(pydoc_data.topics.topics["objects"].split())
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids[:, :TOKENS]
    exact = log_odds(model, tokens, {})
    trials = {f"int4 in {kind}": {kind: "int4"} for kind in KINDS} | {
        "int4 in all": dict.fromkeys(KINDS, "int4"),
        "--dtype int4": {kind: EXCEPTIONS["int4"].get(kind, "int4") for kind in KINDS},
        "--dtype int8": dict.fromkeys(KINDS, "int8"),
    }
    for name, storages in trials.items():
        got = log_odds(model, tokens, storages)
        divergence = (exact.exp() * (exact - got)).sum(-1).mean()
        same = (got.argmax(-1) == exact.argmax(-1)).float().mean()
        print(f"{name}: KL {divergence:.4f} nats, same likeliest token {same:.1%}")


def measure_checkpoint(source):
    """With int4 in one kind of layer at a time, and bfloat16 in the rest."""
    config = Config(hf_repo=source, device="cpu")
    exact = perform(config, "float32", FRAMES, None)
    for kind in get_args(Kind):
        others = {other: "bfloat16" for other in get_args(Kind) if other != kind}
        with mock.patch.dict(EXCEPTIONS, {"int4": others}):
            got = perform(config, "int4", FRAMES, exact)
        result = compare("int4", got, exact, config, of_text=kind == "text head")
        print(f"int4 in {kind}: logit error {result.logit_error:.2%}, KL {result.kl_divergence:.1e} nats")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure_checkpoint(sys.argv[1])
    else:
        measure_trained_transformer()
