"""Kokoro's network, which all voices and streams share."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from ...interface.slots import SAMPLE_RATE
from ..phrase.cores import CORES
from ..phrase.job import expect_audio, give_way
from ..phrase.processor_cost import ProcessorCost
from ..phrase.sessions import open_session, run
from .steps import split

DURATIONS = "/encoder/Clip_output_0"  # of each token, in hops. The published graph has no output for them.
HOP_SECONDS = 600 / SAMPLE_RATE
MAX_HOPS = 1200  # in a run, which bounds its memory whatever the text and the voice
MAX_THREADS = 8  # Each step keeps its own.
EDGE_TOKEN = 0

Tensors = dict[str, np.ndarray]


class Network:
    def __init__(self, file: Path) -> None:
        model = onnx.load(file, load_external_data=False)
        self._audio = model.graph.output[0].name
        self._steps = [open_session(each, min(CORES, MAX_THREADS)) for each in split(model, DURATIONS)]
        self.cost = ProcessorCost()

    def speak(self, tokens: list[int], style: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the audio, and the second at which each token starts and the last one ends."""
        tensors = {
            "input_ids": np.array([[EDGE_TOKEN, *tokens, EDGE_TOKEN]], np.int64),
            "style": style[None],
            "speed": np.ones(1, np.float32),
        }
        with self.cost.measure() as measured:
            tensors = self._advance(0, tensors)
            hops = tensors[DURATIONS] = _bounded(tensors[DURATIONS])
            measured.audio_seconds = float(hops.sum()) * HOP_SECONDS
            expect_audio(measured.audio_seconds)
            for index in range(1, len(self._steps)):
                give_way()
                tensors = self._advance(index, tensors)
        return tensors[self._audio].ravel(), hops.ravel().cumsum(dtype=float)[:-1] * HOP_SECONDS

    def _advance(self, index: int, tensors: Tensors) -> Tensors:
        """Runs a step, and keeps only what is still needed."""
        step = self._steps[index]
        outputs = run(step, {name: tensors[name] for name in _inputs(step)})
        made = {each.name: value for each, value in zip(step.get_outputs(), outputs, strict=True)}
        needed = {name for later in self._steps[index + 1 :] for name in _inputs(later)}
        return {name: value for name, value in tensors.items() if name in needed} | made


def _inputs(step: onnxruntime.InferenceSession) -> list[str]:
    return [each.name for each in step.get_inputs()]


def _bounded(hops: np.ndarray) -> np.ndarray:
    if not np.isfinite(hops).all():
        raise ValueError("the model's output was not finite")
    if (total := float(hops.sum())) <= MAX_HOPS:
        return hops
    # Each token keeps one hop, and they share the rest.
    return 1 + np.floor((hops - 1) * ((MAX_HOPS - hops.size) / (total - hops.size)))
