"""Opens a Piper voice's ONNX graph, changed so that it reports durations and takes its noise as an input."""

from contextlib import suppress
from pathlib import Path

import onnx
import onnxruntime
from onnx import TensorProto, helper
from piper.patch_voice_with_alignment import add_alignment_output


def open_graph(file: Path) -> tuple[onnxruntime.InferenceSession, list[str]]:
    """Returns the session and the names of its noise inputs, which are vectors of any length."""
    model = onnx.load(file)
    with suppress(ValueError):  # Some voices come with the output.
        add_alignment_output(model)
    if len(model.graph.output) < 2:
        raise ValueError("it does not report phoneme durations")
    noise_inputs = _expose_noise(model.graph)
    options = onnxruntime.SessionOptions()
    # Several phrases run at once, and a spinning thread would take their time.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # With a plan for each length of phrase, memory keeps growing.
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session, noise_inputs


def _expose_noise(graph: onnx.GraphProto) -> list[str]:
    """ONNX's random operators draw from one generator per session, which leaves no seed per stream."""
    names: list[str] = []
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        if node.op_type == "RandomNormalLike":
            names.append(f"noise{len(names)}")
            graph.input.append(helper.make_tensor_value_info(names[-1], TensorProto.FLOAT, [None]))
            nodes += _fill_like(names[-1], node.input[0], node.output[0])
        else:
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
    return names


def _fill_like(source: str, like: str, output: str) -> list[onnx.NodeProto]:
    """output = source[arange(like.size) % source.size].reshape(like.shape)"""

    def node(operator: str, inputs: list[str], name: str) -> onnx.NodeProto:
        return helper.make_node(operator, inputs, [name])

    zero, one, count, length, index, wrapped, flat, shape = (f"{source}_{step}" for step in range(8))
    return [
        helper.make_node("Constant", [], [zero], value_int=0),
        helper.make_node("Constant", [], [one], value_int=1),
        node("Size", [like], count),
        node("Size", [source], length),
        node("Range", [zero, count, one], index),
        node("Mod", [index, length], wrapped),
        node("Gather", [source, wrapped], flat),
        node("Shape", [like], shape),
        node("Reshape", [flat, shape], output),
    ]
