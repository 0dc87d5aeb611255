"""Opens and runs ONNX networks, so that phrases can share them and be stopped."""

import numpy as np
import onnx
import onnxruntime

from .job import interrupt_with

FATAL_ONLY = 4


def open_session(model: onnx.ModelProto, threads: int = 0) -> onnxruntime.InferenceSession:
    """Without `threads`, a run may use every core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Several phrases run at once, and a spinning thread would take their time.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # With a plan for each length of phrase, memory keeps growing.
    # An arena holds on to the most that its session ever needed. The heap is shared, and can shrink.
    options.enable_cpu_mem_arena = False
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    # It would keep this second copy of the weights, in case it is moved to another provider.
    session.disable_fallback()
    session._model_bytes = None
    return session


def run(session: onnxruntime.InferenceSession, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """If its phrase is stopped, it ends after the present operator."""
    options = onnxruntime.RunOptions()
    options.log_severity_level = FATAL_ONLY  # Its errors are raised too, and being stopped counts as one.
    interrupt_with(lambda: setattr(options, "terminate", True))
    return [np.asarray(output) for output in session.run(None, inputs, options)]
