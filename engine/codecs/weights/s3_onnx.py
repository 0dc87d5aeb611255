"""Gives the weights in the S3 tokenizer's ONNX graph their PyTorch names. The graph is never run."""

import math
import re
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from ....common.errors import SetupError

# The exporter has numbered these. In the graph's order, each weight comes before its bias.
OUTER_LAYERS = ("encoder.conv1", "encoder.conv2", "quantizer._codebook.project_down")
BLOCK_LAYER = re.compile(
    r"(blocks\.\d+/(?:attn/(?:query|key|value|out|fsmn_block)|\w+_ln|mlp/(?:mlp\.)?\d))/"
)


def read_onnx(file: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors, and the epsilon of each norm that states one."""
    graph = onnx.load_model(file, "protobuf", load_external_data=False).graph
    stored = {each.name: each for each in graph.initializer}
    if any(each.data_location == onnx.TensorProto.EXTERNAL for each in stored.values()):
        raise SetupError("its weights are in other files: save it as one")
    tensors: dict[str, Tensor] = {}
    epsilons: dict[str, float] = {}
    outer, layer = iter(OUTER_LAYERS), ""
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            if math.prod(node.attribute[0].t.dims) == 1:  # Larger ones are RoPE's tables, not weights.
                stored[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in stored:  # Equal weights are stored once.
            stored[node.output[0]] = stored[node.input[0]]
            continue
        scope = BLOCK_LAYER.search(node.name)
        if scope:
            layer = "encoder." + scope[1].replace("mlp/mlp", "mlp").replace("/", ".")
        if scope and node.op_type == "LayerNormalization":
            epsilons[layer] = next((each.f for each in node.attribute if each.name == "epsilon"), 1e-5)
        weights = (stored[name] for name in node.input if name in stored)
        floats = (
            each for each in weights if each.data_type in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
        )
        for index, values in enumerate(torch.tensor(numpy_helper.to_array(each)) for each in floats):
            if values.numel() <= 1:
                if scope and layer.endswith("_ln") and node.op_type == "Add":  # a norm, spelt out
                    epsilons[layer] = float(values)
            elif scope or (node.op_type in ("Conv", "MatMul", "Add") and "blocks." not in node.name):
                is_bias = values.ndim == 1 and (index > 0 or node.op_type == "Add")
                if not (scope or is_bias):
                    layer = next(outer, f"encoder.{node.name}")
                tensors[f"{layer}.{'bias' if is_bias else 'weight'}"] = (
                    values.T if values.ndim == 2 else values
                )
    return tensors, {"epsilons": epsilons}
