"""`pytest --quick` skips whatever turns out to need a model, so no test has to be marked for it.

Every model but `hum` runs on one of a few libraries. A file or a test is skipped at the moment that it, or a
command that it runs, imports one of them. So is one that starts a server on another model.
"""

import sys

MODEL_LIBRARIES = {"torch", "triton", "onnx", "onnxruntime", "transformers"}
REASON = "it needs a model, and the run is a quick one"


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in MODEL_LIBRARIES:
            needs_a_model()


def turn_on():
    sys.meta_path.insert(0, _Finder)


def is_on():
    return _Finder in sys.meta_path


def needs_a_model():
    if not is_on():
        return
    if pytest := sys.modules.get("pytest"):
        pytest.skip(REASON, allow_module_level=True)
    print(REASON, file=sys.stderr)  # This is a command, and the test that ran it reads this.
    sys.exit(1)
