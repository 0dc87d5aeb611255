"""Sizes of synthetic checkpoints. `full` is the published one; `tiny` wraps its caches in seconds."""

from copy import deepcopy
from typing import Any

from ..engine.interface.text_tokens import PAD

MODEL_ID = {"sig": "1e68beda", "epoch": 240}
_KEYS = (
    *("dim", "num_heads", "num_layers", "context", "text_card"),
    *("depformer_dim", "depformer_num_heads", "depformer_num_layers"),
    *("depformer_dim_feedforward", "depformer_low_rank_embeddings"),
)
SHAPES = {
    "tiny": (64, 4, 2, 48, 500, 32, 2, 2, 96, 16),
    "small": (512, 4, 16, 500, 2000, 256, 4, 4, 768, 32),
    "full": (2048, 16, 16, 500, 8000, 1024, 16, 4, 3072, 128),
}
CODEC_SHAPES = {"tiny": (32, 2, 2, 40), "small": (128, 16, 8, 250)}  # dim, filters, layers, context
NANO_VARIANTS = {  # codebooks, levels of each digit, upsampling
    "0.6kbps-12.5fps": (4, [9, 8, 8, 7], [7, 7, 6, 3, 2]),
    "1.78kbps-12.5fps": (13, [8, 7, 6, 6], [7, 7, 6, 3, 2]),
    "1.89kbps-21.5fps": (8, [8, 7, 6, 6], [8, 8, 4, 2, 2]),
}
CODECS = (*(f"nano-{variant}" for variant in NANO_VARIANTS), "fish", "mimi", "s3")
MIMI_NAME = "tokenizer-e351c8d8-checkpoint125.safetensors"


# What sets apart a model that, like kyutai/tts-0.75b-en-public, takes its voice as an audio prefix.
PREFIX_MODEL: dict[str, Any] = {
    "cross_attention": False,
    "conditioners": {},
    "fuser": {"sum": [], "prepend": [], "cross": []},
    "text_card_out": 5,
}


def model_config(size: str, distilled: bool) -> dict[str, Any]:
    conditioners: dict[str, Any] = {
        "speaker_wavs": {"type": "tensor", "tensor": {"dim": 512}},
        "control": _lookup(2048, ["ok"]),
    }
    if distilled:
        conditioners["cfg"] = _lookup(16, [f"{halves / 2:.1f}" for halves in range(2, 9)])
    return dict(zip(_KEYS, SHAPES[size], strict=True)) | {
        "card": 2048,
        "n_q": 32,
        "dep_q": 32,
        "delays": [0, 0] + [2] * 31,
        "existing_text_padding_id": PAD,
        "hidden_scale": 4.125,
        "causal": True,
        "layer_scale": None,
        "max_period": 10000,
        "gating": "silu",
        "norm": "rms_norm_f32",
        "positional_embedding": "rope",
        "depformer_multi_linear": True,
        "depformer_pos_emb": "none",
        "depformer_weights_per_step": True,
        "depformer_weights_per_step_schedule": [*range(8)] + [8] * 8 + [9] * 8 + [10] * 8,
        "demux_second_stream": True,
        "cross_attention": True,
        "conditioners": conditioners,
        "fuser": {
            "cross_attention_pos_emb": True,
            "cross_attention_pos_emb_scale": 1,
            "sum": ["control", "cfg"] if distilled else ["control"],
            "prepend": [],
            "cross": ["speaker_wavs"],
        },
        "tts_config": {"audio_delay": 1.28, "second_stream_ahead": 2},
        "model_id": MODEL_ID,
        "model_type": "tts",
        "tokenizer_name": "tokenizer_spm_8k_en_fr_audio.model",
        "mimi_name": MIMI_NAME,
        "moshi_name": "dsm_tts_1e68beda@240.safetensors",
    }


def moshi_arguments(config: dict[str, Any]) -> dict[str, Any]:
    """The part of config.json that moshi builds its language model from."""
    outer = {"tts_config", "model_id", "model_type", "lm_gen_config"}
    return deepcopy(
        {key: each for key, each in config.items() if key not in outer and not key.endswith("_name")}
    )


def _lookup(dim: int, values: list[str]) -> dict[str, Any]:
    return {
        "type": "lut",
        "lut": {"n_bins": len(values), "dim": dim, "tokenizer": "noop", "possible_values": values},
    }
