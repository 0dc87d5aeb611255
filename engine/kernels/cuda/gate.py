"""A feed-forward layer's gate in one pass."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import jit

COLUMNS_PER_BLOCK = 1024


@jit
def kernel(x: tl.tensor, out: tl.tensor, COUNT: tl.constexpr, BLOCK: tl.constexpr) -> None:
    row, columns = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < COUNT
    gates = tl.load(x + row * 2 * COUNT + columns, inside, 0.0).to(tl.float32)
    values = tl.load(x + row * 2 * COUNT + COUNT + columns, inside, 0.0).to(tl.float32)
    tl.store(out + row * COUNT + columns, gates * values / (1 + tl.exp(-gates)), inside)


@torch.library.custom_op("voxtick::gate", mutates_args=("out",))
def launch(x: Tensor, out: Tensor) -> None:
    rows, count = out.shape
    kernel[rows, triton.cdiv(count, COLUMNS_PER_BLOCK)](x, out, count, COLUMNS_PER_BLOCK)
