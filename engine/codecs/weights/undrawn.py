"""Builds modules without drawing the random weights that a file is about to replace."""

from collections.abc import Callable
from typing import Any

from torch.nn import init
from torch.overrides import TorchFunctionMode

DRAWS = {init.kaiming_uniform_, init.uniform_, init.normal_}


class Undrawn(TorchFunctionMode):
    """In this block and thread, new weights hold whatever their memory held. Load each before it is used."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        return kwargs["tensor"] if func in DRAWS else func(*args, **kwargs)
