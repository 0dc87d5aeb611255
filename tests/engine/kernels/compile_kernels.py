"""Builds each Triton kernel for some GPUs, as it is launched for the published model. No GPU is needed."""

import json
import sys

import torch
import triton
from support.kernel_cases import PUBLISHED, arguments, kernel_of
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from voxtick.engine.kernels.cuda import operations

MODULES = {"sample": "sampling", "feed": "feeder", "sliding_windows": "windows"}


class Compiling:
    """Takes a kernel's place, and compiles where that would launch."""

    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, grid):
        return self.compile

    def compile(self, *values, **options):
        given = list(zip(self.kernel.params, values, strict=True))
        signature = {
            each.name: "constexpr" if each.is_constexpr else mangle_type(value) for each, value in given
        }
        constants = {each.name: value for each, value in given if each.is_constexpr}
        aligned = {(each.num,): [["tt.divisibility", 16]] for each, value in given if torch.is_tensor(value)}
        for arch in map(int, sys.argv[1:]):
            source = ASTSource(self.kernel, signature, constants, aligned)
            built = triton.compile(source, GPUTarget("cuda", arch, 32), options)
            print(
                json.dumps({"arch": arch, "bytes": len(built.asm["cubin"]), "shared": built.metadata.shared})
            )


for name in {kernel_of(case) for case, _ in PUBLISHED}:
    module = getattr(operations, MODULES.get(name, name))
    module.kernel = Compiling(module.kernel)
for case, sizes in PUBLISHED:
    is_mimis = case == "sliding_windows" or sizes[:1] == (2,)
    dtype = torch.float16 if is_mimis else torch.float32 if 8000 in sizes else torch.bfloat16
    getattr(operations.TritonKernels(), kernel_of(case))(*arguments(case, sizes, dtype))
