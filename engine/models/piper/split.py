"""Cuts a VITS graph into the part that reads a whole phrase, and stages that can run on a window of it.

The encoder gives each phoneme a duration and draws a latent with noise. The flow and the vocoder that follow
are convolutions along time, so each of their outputs depends only on nearby frames. Exporters name nodes in
different ways, so the cuts are found from the graph's structure.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

# These treat every time step alone. `Shape` and `ConstantOfShape` are how `zeros_like` is exported.
POINTWISE = frozenset(
    {"Add", "Sub", "Mul", "Div", "Neg", "Exp", "Tanh", "Sigmoid", "Relu", "LeakyRelu", "Identity", "Cast"}
    | {"Shape", "ConstantOfShape"}
)
CHANNEL_AXIS = 1
OPEN_END = 2**63 - 1  # of a slice


class StageGraph(NamedTuple):
    """Its first input is the previous stage's output. The others come from the encoder."""

    model: onnx.ModelProto
    reach: float  # the frames on each side that an output depends on, which is infinite if unknown


def split(model: onnx.ModelProto) -> tuple[onnx.ModelProto, list[StageGraph]]:
    """Returns the encoder and the stages after it. A graph of another shape is all encoder, with no stages.

    The encoder's outputs are the first stage's input, the durations, and what else the stages take.
    """
    graph = model.graph
    nodes, (audio, durations) = list(graph.node), (each.name for each in graph.output[:2])
    latent = _latent(nodes)
    tail = _after(nodes, [latent]) if latent else []
    upsampled = next((node.input[0] for node in tail if node.op_type == "ConvTranspose"), None)
    if latent is None or upsampled is None:
        return model, []
    vocoder = _after(tail, [upsampled])
    in_tail, in_vocoder = _outputs(tail), _outputs(vocoder)
    in_flow = in_tail - in_vocoder | {latent}
    if audio not in in_vocoder or durations in in_tail or _inputs(vocoder) & in_flow != {upsampled}:
        return model, []

    flow = [node for node in tail if node.output[0] in in_flow]
    encoder = [node for node in nodes if node.output[0] not in in_tail]
    sources = [each.name for each in graph.input] + [each.output[0] for each in nodes if _is_noise(each)]
    variable = _outputs(_after(encoder, sources)) | set(sources)
    constants = [node for node in encoder if node.output[0] not in variable]
    stages, shared = [], set[str]()
    for own, first, last in ((flow, latent, upsampled), (vocoder, upsampled, audio)):
        shared |= (others := _inputs(own) & variable - {first})
        inputs = [
            helper.make_tensor_value_info(each, TensorProto.FLOAT, None) for each in (first, *sorted(others))
        ]
        part = _part(model, constants + own, inputs, [last])
        stages.append(StageGraph(part, _reach(part.graph, own)))
    return _part(model, encoder, graph.input, [latent, durations, *sorted(shared)]), stages


def _latent(nodes: list[NodeProto]) -> str | None:
    """The last noise that is drawn is scaled, and then added to the latent's mean."""
    noise = [node.output[0] for node in nodes if _is_noise(node)]
    return next((node.output[0] for node in _after(nodes, noise[-1:]) if node.op_type == "Add"), None)


def _is_noise(node: NodeProto) -> bool:
    return node.op_type == "RandomNormalLike"


def _inputs(nodes: list[NodeProto]) -> set[str]:
    """Including those that the branches of an `If` take from outside."""
    branches = (each.g for node in nodes for each in node.attribute if each.HasField("g"))
    return {name for node in nodes for name in node.input}.union(
        *(_inputs(list(each.node)) for each in branches)
    )


def _outputs(nodes: list[NodeProto]) -> set[str]:
    return {name for node in nodes for name in node.output}


def _after(nodes: list[NodeProto], tensors: list[str]) -> list[NodeProto]:
    """The nodes that depend on these tensors. ONNX lists a node after those that it depends on."""
    reached, found = set(tensors), []
    for node in nodes:
        if not reached.isdisjoint(node.input):
            reached.update(node.output)
            found.append(node)
    return found


def _needed(nodes: list[NodeProto], tensors: set[str]) -> list[NodeProto]:
    """The nodes that these tensors depend on."""
    wanted, found = set(tensors), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            wanted |= _inputs([node])
            found.append(node)
    return found[::-1]


def _part(
    model: onnx.ModelProto, nodes: list[NodeProto], inputs: Iterable[onnx.ValueInfoProto], outputs: list[str]
) -> onnx.ModelProto:
    nodes = _needed(nodes, set(outputs))
    used = _inputs(nodes)
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, outputs[0], list(inputs), results)
    part = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    # The weights are added last, because each of those helpers copies what it is given.
    for weight in model.graph.initializer:
        if weight.name in used:
            part.graph.initializer.add().CopyFrom(weight)
    return part


def _reach(graph: onnx.GraphProto, nodes: list[NodeProto]) -> float:
    """Adds up how far the convolutions look, along the longest path."""
    constants = {each.name: each for each in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    known = {graph.input[0].name: (0.0, 1)}  # a tensor's reach in frames, and its steps in a frame
    for node in nodes:
        reach, steps = max(known[name] for name in node.input if name in known)
        given: dict[str, Any] = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type in ("Conv", "ConvTranspose") and len(given.get("kernel_shape", ())) == 1:
            span = (given["kernel_shape"][0] - 1) * given.get("dilations", [1])[0]
            stride, pads = given.get("strides", [1])[0], given.get("pads", [0, 0])
            # Only such padding makes the length a whole multiple of the input's.
            if sum(pads) != span + 1 - stride or (node.op_type == "Conv" and stride > 1):
                return math.inf
            steps *= stride
            reach += (span - min(pads)) / steps
        elif node.op_type in ("Split", "Concat"):
            if given.get("axis") != CHANNEL_AXIS:
                return math.inf
        elif node.op_type == "Slice":
            if not _keeps_time([constants.get(name) for name in node.input[1:]]):
                return math.inf
        elif node.op_type not in POINTWISE and not (node.op_type == "Unsqueeze" and node is nodes[-1]):
            return math.inf
        known |= dict.fromkeys(node.output, (reach, steps))
    return math.ceil(known[graph.output[0].name][0])


def _keeps_time(arguments: list[TensorProto | None]) -> bool:
    """Whether a slice is one of channels, or the `:` that takes all of an axis."""
    values = [None if each is None else numpy_helper.to_array(each).tolist() for each in arguments]
    is_whole = values[:2] == [[0], [OPEN_END]] and values[3:] in ([], [[1]])
    return is_whole or values[2:3] == [[CHANNEL_AXIS]]
