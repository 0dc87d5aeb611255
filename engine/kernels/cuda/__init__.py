"""The kernels in Triton. Each is a torch operator, so that a trace of the tick sees its launch."""

from typing import Any

import triton

jit: Any = triton.jit  # Its own types allow neither launch options nor an int for a constant.
