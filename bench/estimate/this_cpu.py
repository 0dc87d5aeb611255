"""Measures this CPU as if it were a card, and the real ticks against which to check the estimator."""

import timeit

import psutil
import torch

from ...engine.interface.config import Config
from ...engine.models.kyutai.model import KyutaiModel
from .. import roofline
from .cards import Card

TIMINGS = 7
CALLS = 200


def measure_cpu(config: Config, widths: list[int]) -> tuple[Card, dict[int, float]]:
    """Also returns the milliseconds of a tick with empty contexts, by rows."""
    model = KyutaiModel(max(widths), config)
    rates, x = roofline.limits(model.place), torch.ones(1, 16)
    linear = model.place.linear(torch.ones(16, 16))
    call_seconds = min(timeit.repeat(lambda: linear(x), number=CALLS, repeat=TIMINGS)) / CALLS
    tflops = round(rates.gflop_per_second / 1000, 4)  # It widens 16 bits to 32 before it multiplies.
    card = Card(
        f"this CPU, {torch.get_num_threads()} threads, as measured",
        round(psutil.virtual_memory().total / 2**30, 1),
        round(rates.gb_per_second, 1),
        tflops,
        tflops,
        round(1e6 * call_seconds, 1),
    )
    return card, {rows: 1000 * min(model.time_tick(rows) for _ in range(TIMINGS)) for rows in widths}
