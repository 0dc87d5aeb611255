"""Says what to do when torch is not installed, as after `make serve` on a machine without a GPU."""

from importlib.util import find_spec

from ...common.errors import SetupError

NO_TORCH = "this needs torch, which is not installed: run make install in voxtick's checkout"


def require_torch() -> None:
    if not find_spec("torch"):
        raise SetupError(NO_TORCH)
