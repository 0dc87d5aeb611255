"""Times attention over full rings. A made-up tick cannot, since all its rows read the same page."""

import time

import torch

from ...kernels.ring_attention import PAGE_STEPS, Window, rotations
from ...runtime.graphs import running_on
from ...runtime.paged_cache import AttentionShape
from ...runtime.placement import Placement

# To read in each launch, which is more than a core's or a GPU's cache holds, and the launches to time.
BYTES_AND_LAUNCHES = {"cpu": (2**24, 2), "cuda": (2**29, 8)}
MOST_ROWS = 256


@torch.inference_mode()
def full_ring_seconds(shape: AttentionShape, steps: int, place: Placement) -> float:
    """What one row with `steps` new steps adds to a tick, in all layers."""
    most_bytes, launches = BYTES_AND_LAUNCHES[place.device.type]
    rows = min(MOST_ROWS, max(1, most_bytes * shape.layers // shape.ring_bytes(place.dtype)))
    pages, like = shape.pages_for(shape.context), {"dtype": place.dtype, "device": place.device}
    pool = torch.zeros(rows * pages, PAGE_STEPS, 2, shape.heads, shape.head_dim, **like)
    qkv = torch.zeros(rows * steps, 3 * shape.heads * shape.head_dim, **like)
    table = torch.arange(len(pool), device=place.device).view(rows, pages)
    positions = (shape.context + torch.arange(steps, device=place.device)).repeat(rows, 1)
    turns = rotations(positions, shape.head_dim, shape.max_period)
    window = Window(table, positions, turns, shape.context, pages)

    def attend(times: int) -> float:
        began = time.perf_counter()
        with running_on(pool):
            [place.kernels.ring_attention(qkv, pool, window) for _ in range(times)][-1][0, 0].item()
        return time.perf_counter() - began

    attend(1)
    return attend(launches) / launches / rows * shape.layers
