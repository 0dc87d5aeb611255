"""Writes random-weight checkpoints in the layout of kyutai/tts-1.6b-en_fr. They make noise, not speech.

Every weight affects the output, so that a comparison with moshi notices a dropped norm or layer.
"""

import copy
import io
import json
import pydoc_data.topics
import re
from pathlib import Path
from typing import Any

import sentencepiece
import torch
from moshi.models import loaders
from moshi.utils.compile import no_compile
from safetensors.torch import save_file
from torch import Tensor

from ..engine.interface.text_tokens import BOS, NEW_WORD, PAD
from ..voices.embedding import VOICE_FRAMES
from ..voices.recording import Recording
from .shapes import CODEC_SHAPES, MIMI_NAME, MODEL_ID, model_config, moshi_arguments

VOICES = ("default.wav", "team/alice.wav", "team/bob.wav", "équipe/zoé 2.wav")


@torch.no_grad()
def write_checkpoint(folder: Path, size: str, seed: int = 0, distilled: bool = True, **changes: Any) -> None:
    """`changes` replace keys of config.json."""
    config = model_config(size, distilled) | changes
    folder.mkdir(parents=True, exist_ok=True)
    if size in CODEC_SHAPES:
        # moshi would look for a bare name on the Hub.
        config["mimi_config_name"] = f"file://{(folder / 'mimi_config.json').resolve()}"
    (folder / "config.json").write_text(json.dumps(config, indent=1))
    (folder / config["tokenizer_name"]).write_bytes(_tokenizer(config["text_card"]))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        write_mimi(folder, size)
        _save(_language_weights(config), folder / config["moshi_name"])
        for index, name in enumerate(VOICES):
            file = folder / "voices" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if speaker := config["conditioners"].get("speaker_wavs"):
                embedding = 4 * torch.randn(1, speaker["tensor"]["dim"], VOICE_FRAMES)
                save_file(
                    {"speaker_wavs": embedding}, f"{file}.{MODEL_ID['sig']}@{MODEL_ID['epoch']}.safetensors"
                )
            else:
                file.write_bytes(Recording(0.2 * torch.randn(26_000 + 31_000 * index).numpy()).to_file())


def write_mimi(folder: Path, size: str) -> Path:
    config = codec_config(size)
    if size in CODEC_SHAPES:
        (folder / "mimi_config.json").write_text(json.dumps(config))
    _save(_codec_weights(config), folder / MIMI_NAME)
    return folder / MIMI_NAME


def _save(state: dict[str, Tensor], file: Path) -> None:
    """The published files stack an attention's per-step projections into one tensor."""
    groups: dict[str, list[Tensor]] = {}
    for name, tensor in state.items():
        name = re.sub(r"in_projs\.\d+\.weight$", "in_proj_weight", name)
        name = re.sub(r"out_projs\.\d+\.weight$", "out_proj.weight", name)
        groups.setdefault(name, []).append(tensor)
    save_file({name: torch.cat(parts) for name, parts in groups.items()}, file)


def codec_config(size: str) -> dict[str, Any]:
    config: dict[str, Any] = copy.deepcopy(loaders._mimi_config)
    if size in CODEC_SHAPES:
        dim, filters, layers, context = CODEC_SHAPES[size]
        config["seanet"].update(dimension=dim, n_filters=filters)
        config["quantizer"].update(dimension=dim // 2, input_dimension=dim, output_dimension=dim)
        config["transformer"].update(d_model=dim, input_dimension=dim, output_dimensions=[dim])
        config["transformer"].update(num_heads=max(2, dim // 64), dim_feedforward=4 * dim)
        config["transformer"].update(num_layers=layers, context=context)
    return config


def _codec_weights(config: dict[str, Any]) -> dict[str, Tensor]:
    mimi: Any = loaders.get_mimi(None, config, num_codebooks=32)
    for name, tensor in mimi.state_dict().items():
        if name.endswith("embedding_sum"):
            tensor.normal_()
        elif name.endswith(("cluster_usage", "_initialized")):
            tensor.fill_(1)
        elif "layer_scale" in name:
            tensor.uniform_(0.2, 0.6)
        elif ".norm" in name:
            tensor.add_(0.2 * torch.randn_like(tensor))
        elif name.startswith("decoder.") and name.endswith("weight"):
            tensor.mul_(2)  # Otherwise the biases drown the codes.
        elif name.startswith("encoder."):
            tensor.mul_(3 if name.endswith("weight") else 0.02)  # Otherwise all audio gets the same codes.
    with no_compile():
        pcm = mimi.decode(torch.randint(2048, (1, 32, 8)))
    last, gain = mimi.decoder.model[-1].conv.conv, 0.1 / pcm.std()  # about as loud as speech
    last.bias.sub_(pcm.mean()).mul_(gain)
    last.weight.mul_(gain)
    return mimi.state_dict()


def _language_weights(config: dict[str, Any]) -> dict[str, Tensor]:
    state = loaders.get_moshi_lm(None, moshi_arguments(config), dtype=torch.bfloat16).state_dict()
    for name, tensor in state.items():
        if "norm" in name:
            tensor.add_(0.2 * torch.randn_like(tensor))
        elif name.startswith(("emb.", "text_emb.weight")):
            tensor.normal_()  # Tokens must outweigh the constant conditions.
        elif "cross_attention.in_projs" in name:
            tensor.mul_(2)  # sharp enough that the voice matters
    # A trained model only ever asks to wait or for a word. So does this one, about equally often.
    head = state["text_linear.weight"]
    head[PAD] *= 20
    head[NEW_WORD] = -head[PAD]
    head[PAD + 1 :] *= 0.01
    return state


def _tokenizer(pieces: int) -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=iter("\n".join(pydoc_data.topics.topics.values()).splitlines()),
        model_writer=model,
        model_type="bpe",
        vocab_size=pieces,
        byte_fallback=True,
        unk_id=0,
        bos_id=BOS,
        eos_id=2,
        pad_id=PAD,
        minloglevel=2,
    )
    return model.getvalue()
