"""Loads Mimi's weights into moshi's modules, from moshi's own layout or from that of transformers."""

import copy
import re
from typing import Any

import torch
from moshi.models import loaders
from torch import Tensor

from ....common.errors import SetupError
from ..nn.encoding import HEAD_DIM
from ..weights.files import CodecFile
from ..weights.tensors import Tensors
from ..weights.undrawn import Undrawn

TO_MOSHI = {
    r"^decoder\.layers\.(2|5|8|11)\.conv\.": r"decoder.model.\1.convtr.convtr.",
    r"^(..coder)\.layers\.(.*)\.conv\.": r"\1.model.\2.conv.conv.",
    r"^downsample\.conv": "downsample.conv.conv.conv",
    r"^upsample\.conv": "upsample.convtr.convtr.convtr",
    r"_transformer\.layers": "_transformer.transformer.layers",
    "input_layernorm": "norm1",
    "post_attention_layernorm": "norm2",
    "self_attn_layer_scale": "layer_scale_1",
    "mlp_layer_scale": "layer_scale_2",
    r"mlp\.fc": "linear",
    r"\.o_proj": ".out_proj",
    "semantic_residual_vector_quantizer": "rvq_first",
    "acoustic_residual_vector_quantizer": "rvq_rest",
    r"\.layers\.(\d+)\.codebook\.": r".vq.layers.\1._codebook.",
    r"\.initialized$": "._initialized",
}


def read_mimi(state: dict[str, Tensor], file: CodecFile) -> Any:
    """Only the attention's heads and context come from a config beside the file, if there is one."""
    state = {name: tensor.float() for name, tensor in state.items()}
    is_moshis = "encoder.layers.0.conv.weight" not in state
    if is_moshis:
        attention = file.settings("mimi_config.json").get("transformer", {})
        heads, context = attention.get("num_heads"), attention.get("context")
        width = len(Tensors(state).take("upsample.convtr.convtr.convtr.weight", None, 1, None))
    else:
        settings = file.settings("config.json")
        heads, context = settings.get("num_attention_heads"), settings.get("sliding_window")
        width = len(Tensors(state).take("upsample.conv.weight", None, 1, None))
    heads = heads or max(1, width // HEAD_DIM)
    state = state if is_moshis else _from_transformers(state, heads)

    tensors = Tensors(state)
    layers = (tensors / "decoder_transformer.transformer.layers").numbered()
    books = (tensors / "quantizer.rvq_rest.vq.layers").numbered()
    config: dict[str, Any] = copy.deepcopy(loaders._mimi_config)
    filters = len(tensors.take("encoder.model.0.conv.conv.weight", None, 1, None))
    config["seanet"].update(dimension=width, n_filters=filters)
    config["quantizer"].update(
        dimension=len(tensors.take("quantizer.rvq_rest.input_proj.weight", None, width, 1)),
        bins=len(books[0].take("_codebook.cluster_usage", None)),
        n_q=1 + len(books),
        input_dimension=width,
        output_dimension=width,
    )
    inner = len(layers[0].take("linear1.weight", None, width))
    config["transformer"].update(d_model=width, input_dimension=width, output_dimensions=[width])
    config["transformer"].update(num_layers=len(layers), num_heads=heads, dim_feedforward=inner)
    config["transformer"]["context"] = context or config["transformer"]["context"]

    with Undrawn():
        mimi = loaders.get_mimi(None, config)
    try:
        mimi.load_state_dict(state)
    except RuntimeError as error:
        raise SetupError(" ".join(str(error).split("\n")[1:2]).strip()[:200]) from None
    return mimi


def _from_transformers(state: dict[str, Tensor], heads: int) -> dict[str, Tensor]:
    def renamed(name: str) -> str:
        for pattern, replacement in TO_MOSHI.items():
            name = re.sub(pattern, replacement, name)
        return name

    def paired(weight: Tensor) -> Tensor:
        """transformers rotates a head's two halves, and moshi its neighbouring pairs."""
        return weight.unflatten(0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2)

    state = {renamed(name): tensor for name, tensor in state.items()}
    for at in [name.removesuffix("out_proj.weight") for name in state if ".out_proj." in name]:
        if missing := [name for part in "qkv" if (name := f"{at}{part}_proj.weight") not in state]:
            raise SetupError(f"it lacks the tensor {missing[0]}")
        queries, keys, values = (state.pop(f"{at}{part}_proj.weight") for part in "qkv")
        state[f"{at}in_proj_weight"] = torch.cat([paired(queries), paired(keys), values])
    return state
