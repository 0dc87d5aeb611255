"""The keys from which sampling draws its noise. Each program takes a block of rows."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import jit
from .sampling import scramble

ROWS_PER_BLOCK = 128


@jit(do_not_specialize=["count"])
def kernel(seeds: tl.tensor, steps: tl.tensor, out: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    seed = tl.load(seeds + rows, rows < count, 0).to(tl.uint32, bitcast=True)
    step = tl.load(steps + rows, rows < count, 0).to(tl.int32).to(tl.uint32, bitcast=True)
    tl.store(out + rows, scramble(scramble(step) ^ seed).to(tl.int32, bitcast=True), rows < count)


@torch.library.custom_op("voxtick::noise_keys", mutates_args=("out",))
def launch(seeds: Tensor, steps: Tensor, out: Tensor) -> None:
    kernel[(triton.cdiv(len(out), ROWS_PER_BLOCK),)](seeds, steps, out, len(out), ROWS_PER_BLOCK)
