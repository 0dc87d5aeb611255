"""Opens a Piper voice's ONNX graph, changed so that it reports durations and takes its noise as an input."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper
from piper.patch_voice_with_alignment import add_alignment_output

from ....common.errors import first_line
from ....voices.files import open_file
from ..phrase.cores import CORES
from ..phrase.job import is_outsized_now
from ..phrase.sessions import open_session, run
from .decoding import Decoding, Stage
from .split import StageGraph, split
from .voices import MAX_GRAPH_BYTES

logger = logging.getLogger(__name__)

NOISE_VALUES = 65_521  # A prime, so that the vector's repeats do not line up across channels.


class Sessions(NamedTuple):
    encoder: onnxruntime.InferenceSession
    stages: list[Stage]


class Graph:
    """One voice's network, which all its speakers and streams share."""

    def __init__(self, file: Path) -> None:
        with open_file(file, MAX_GRAPH_BYTES) as data:
            model = onnx.load(data)
        with suppress(ValueError):  # Some voices come with the output.
            add_alignment_output(model)
        if len(model.graph.output) < 2:
            raise ValueError("it does not report phoneme durations")
        try:
            self._open(*split(model))
        except Exception as error:  # ONNX Runtime's errors have no base of their own.
            self._open(model, [])
            logger.warning("%s is decoded a whole phrase at a time: %s", file.name, first_line(error))

    def _open(self, encoder: onnx.ModelProto, stages: list[StageGraph]) -> None:
        def open_stages(threads: int) -> list[Stage]:
            return [Stage(open_session(each.model, threads), each.reach) for each in stages]

        usual_stages = open_stages(0)  # If this fails, the encoder must not have been changed yet.
        self._noise_inputs = _expose_noise(encoder.graph)
        self.usual = self._outsized = Sessions(open_session(encoder), usual_stages)
        # A session's threads are fixed when it opens, so only a second copy can leave cores to other phrases.
        if half := CORES // 2:
            self._outsized = Sessions(open_session(encoder, half), open_stages(half))

    def encode(
        self, inputs: dict[str, np.ndarray], random: np.random.Generator
    ) -> tuple[np.ndarray, Decoding]:
        """Returns how many frames each input symbol lasts, and the rest of the work."""
        noise = {name: random.standard_normal(NOISE_VALUES, np.float32) for name in self._noise_inputs}
        encoder, stages = self._outsized if is_outsized_now() else self.usual
        outputs = run(encoder, inputs | noise)
        by_name = {each.name: value for each, value in zip(encoder.get_outputs(), outputs, strict=True)}
        return outputs[1].ravel(), Decoding(stages, outputs[0], by_name)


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
