"""An RMS norm, a product and a gate in one launch. A program takes a few rows and a few outputs.

The norm's scale is the same for a whole row, so it can wait until after the product.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import jit

# Up to here a product waits for its weights, and launches are what there is to save. Past it, each program's
# repeat of the norm would hold up the tensor cores, so cuBLAS and two more launches should be quicker.
MOST_ROWS = 64
OUTPUTS_PER_BLOCK = 16  # few, so that even the depth model's layers give every multiprocessor a block
INPUTS_PER_BLOCK = 128


@jit(do_not_specialize=["row_count"])
def kernel(
    x: tl.tensor,
    norm: tl.tensor,
    matrix: tl.tensor,
    out: tl.tensor,
    row_count: tl.tensor,
    EPS: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    GATED: tl.constexpr,
    ROW_BLOCK: tl.constexpr,
    OUTPUT_BLOCK: tl.constexpr,
    INPUT_BLOCK: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROW_BLOCK + tl.arange(0, ROW_BLOCK)[:, None]
    outputs = tl.program_id(1) * OUTPUT_BLOCK + tl.arange(0, OUTPUT_BLOCK)[None, :]
    squares = tl.zeros((ROW_BLOCK, INPUT_BLOCK), tl.float32)
    first = tl.zeros((ROW_BLOCK, OUTPUT_BLOCK), tl.float32)
    second = tl.zeros((ROW_BLOCK, OUTPUT_BLOCK), tl.float32)
    for start in range(0, INPUTS, INPUT_BLOCK):
        inputs = start + tl.arange(0, INPUT_BLOCK)
        across, down = inputs[None, :], inputs[:, None]
        values = tl.load(x + rows * INPUTS + across, (rows < row_count) & (across < INPUTS), 0.0).to(
            tl.float32
        )
        squares += values * values
        weighted = (values * tl.load(norm + across, across < INPUTS, 0.0).to(tl.float32)).to(
            x.dtype.element_ty  # pyright: ignore[reportAttributeAccessIssue]
        )
        weights, inside = matrix + outputs * INPUTS + down, (outputs < OUTPUTS) & (down < INPUTS)
        first = tl.dot(weighted, tl.load(weights, inside, 0.0), first)
        if GATED:
            second = tl.dot(weighted, tl.load(weights + OUTPUTS * INPUTS, inside, 0.0), second)

    scale = 1 / tl.sqrt(tl.sum(squares, 1)[:, None] / INPUTS + EPS)  # pyright: ignore[reportArgumentType]
    result = first * scale
    if GATED:
        result = result / (1 + tl.exp(-result)) * (second * scale)
    tl.store(out + rows * OUTPUTS + outputs, result, (rows < row_count) & (outputs < OUTPUTS))


@torch.library.custom_op("voxtick::normed_linear", mutates_args=("out",))
def launch(x: Tensor, norm: Tensor, matrix: Tensor, out: Tensor, eps: float) -> None:
    rows, outputs = out.shape
    row_block = 16 if rows <= 16 else 32
    kernel[triton.cdiv(rows, row_block), triton.cdiv(outputs, OUTPUTS_PER_BLOCK)](
        *(x, norm, matrix, out, rows, eps, x.shape[1], outputs, outputs < len(matrix)),
        *(row_block, OUTPUTS_PER_BLOCK, INPUTS_PER_BLOCK),
        num_stages=4,
    )
