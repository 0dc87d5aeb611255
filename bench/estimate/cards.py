"""What each card is taken to achieve."""

from typing import NamedTuple

LAUNCH_MICROSECONDS = 3  # for each kernel in a graph
# The shares of a datasheet's peaks that real kernels reach on an H100. The other cards are given the same.
MEMORY_SHARE, TENSOR_SHARE, FLOAT32_SHARE = 2500 / 3350, 650 / 989, 42 / 67
DRIVER_GIB = 0.6  # for the CUDA context


class Card(NamedTuple):
    name: str
    memory_gib: float  # that a process can use
    gb_per_second: float
    tflops_16_bit: float
    tflops_float32: float
    launch_microseconds: float = LAUNCH_MICROSECONDS


def _from_datasheet(name: str, gib: float, gb_per_second: float, tensor: float, float32: float) -> Card:
    """`tensor` is dense TFLOP/s in 16 bits, with sums in float32."""
    rates = (gb_per_second * MEMORY_SHARE, tensor * TENSOR_SHARE, float32 * FLOAT32_SHARE)
    return Card(name, round(gib - DRIVER_GIB, 1), *(round(rate, 1) for rate in rates))


CARDS = {
    "h200": _from_datasheet("H200 SXM", 139.8, 4800, 989, 67),
    "h100": _from_datasheet("H100 SXM", 79.2, 3350, 989, 67),
    "a100": _from_datasheet("A100 SXM 80 GB", 79.2, 2039, 312, 19.5),
    "l40s": _from_datasheet("L40S", 44.4, 864, 362, 91.6),
    "4090": _from_datasheet("RTX 4090", 23.5, 1008, 165, 82.6),
    "l4": _from_datasheet("L4", 22.0, 300, 121, 30.3),
    "t4": _from_datasheet("T4", 14.6, 320, 65, 8.1),
}
