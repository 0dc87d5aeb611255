"""Cuts Kokoro's graph into steps that run one after another, and together compute what the whole does.

Its decoder normalises over the whole phrase, so it cannot run on a part of the audio. But a long phrase takes
seconds, and between two steps it can give way to one that is more urgent.
"""

from collections.abc import Iterator
from itertools import pairwise

import onnx
from onnx import helper

CONVOLUTIONS_PER_STEP = 6  # They are most of the work.


def split(model: onnx.ModelProto, first_result: str) -> Iterator[onnx.ModelProto]:
    """The first step ends with the tensor `first_result`. Each step gives out all that later ones need."""
    graph = model.graph
    nodes = list(graph.node)  # ONNX keeps them in an order in which they can run.
    first = next((index + 1 for index, node in enumerate(nodes) if first_result in node.output), None)
    if first is None:
        raise ValueError(f"it has no tensor {first_result}")
    convolutions = [index for index in range(first, len(nodes)) if nodes[index].op_type == "Conv"]
    cuts = [0, first, *convolutions[CONVOLUTIONS_PER_STEP::CONVOLUTIONS_PER_STEP], len(nodes)]
    weights = {each.name: each for each in graph.initializer}
    types = {each.name: each for each in (*graph.value_info, *graph.input, *graph.output)}
    for start, stop in pairwise(cuts):
        made = {name for node in nodes[start:stop] for name in node.output}
        used = _inputs(nodes[start:stop])
        wanted = _inputs(nodes[stop:]) | {each.name for each in graph.output}
        step = helper.make_graph(
            nodes[start:stop],
            graph.name,
            [types[name] for name in sorted(used - made - weights.keys())],
            [types[name] for name in sorted(made & wanted)],
            [weights[name] for name in sorted(used & weights.keys())],
        )
        yield helper.make_model(step, opset_imports=model.opset_import, ir_version=model.ir_version)


def _inputs(nodes: list[onnx.NodeProto]) -> set[str]:
    return {name for node in nodes for name in node.input if name}
