"""What stands in for a GPU: traces for its graphs, and an interpreter for Triton's kernels."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# These reach a CPU tensor's values without any operation.
READS_MEMORY = {"tolist", "numpy", "__array__", "__dlpack__", "data_ptr"}


class HostSync(RuntimeError):
    pass


def trace(function):
    """Like a CUDA graph, the trace runs no Python again and keeps the tensors that it saw. Like a capture, it
    runs the function once, and fails at a host sync or a shape that depends on data.

    `make_fx` can do the same on fake tensors, but it takes ten times as long.
    """
    with _WatchReads(), _Recorder() as recorder:
        function()
    return recorder.compile()


class _WatchReads(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if getattr(function, "__name__", None) in READS_MEMORY:
            raise HostSync(f"{function.__name__} reads a tensor on the host")
        return function(*arguments, **keywords or {})


def _needs_values(operation, arguments):
    if operation is torch.ops.aten.index.Tensor:  # Only a mask makes its shape depend on data.
        return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in arguments[1])
    return not NEEDS_VALUES.isdisjoint(operation.tags)


class _Recorder(TorchDispatchMode):
    """Writes each operation as a line of Python."""

    def __init__(self):
        super().__init__()
        self._lines, self._kept = [], {}
        # By id. Each entry holds its tensor, so that the id is not used again.
        self._made = {}

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if operation.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd):
            with self:  # A sync may hide among the operations that this one is made of.
                return operation._op_dk(torch.DispatchKey.CompositeImplicitAutograd, *arguments, **keywords)
        if _needs_values(operation, arguments):
            raise HostSync(f"{operation} needs a tensor's values on the host")
        # A tensor that is written out in the code must not carry one run's changes into the next.
        if operation is torch.ops.aten.lift_fresh.default:
            operation = torch.ops.aten.clone.default
        given = [*map(self._spell, arguments), *(f"{key}={self._spell(x)}" for key, x in keywords.items())]
        result = operation(*arguments, **keywords)
        name = f"result{len(self._lines)}"
        self._lines.append(f"{name} = {self._spell(operation)}({', '.join(given)})")
        parts = enumerate(result) if isinstance(result, list | tuple) else [(None, result)]
        for index, part in parts:
            if isinstance(part, torch.Tensor):
                self._made[id(part)] = name if index is None else f"{name}[{index}]", part
        return result

    def _spell(self, value):
        if id(value) in self._made:
            return self._made[id(value)][0]
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self._spell, value))}]"
        self._kept[name := f"kept{id(value)}"] = value
        return name

    def compile(self):
        exec("\n    ".join(["def replay():", *self._lines, "pass"]), self._kept)
        return self._kept["replay"]


@cache
def speed_up_the_interpreter():
    """It spends over half its time on things that have no effect."""
    from triton.runtime import interpreter

    # It works out whether each integer has overflowed, but only its debug mode looks at the answer.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=builder.options.debug)

    # At each call of a function, it searches Triton's modules for names that it has yet to replace.
    patch, patched = interpreter._patch_lang, set()

    def patch_once(function):
        if function not in patched:
            patch(function)
            patched.add(function)
        # Newer versions undo it after each launch, for the compiler's sake. That has its own process here.
        return SimpleNamespace(restore=lambda: None)

    interpreter._patch_lang = patch_once

    # For each operation, it builds its table of NumPy's types again.
    look_up, found = interpreter._get_np_dtype, {}

    def look_up_once(type):
        if (name := type.scalar.name) not in found:
            found[name] = look_up(type)
        return found[name]

    interpreter._get_np_dtype = look_up_once
