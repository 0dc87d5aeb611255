"""The sizes at which each kernel is tested against its twin."""

import torch

from voxtick.engine.kernels.cases import Cases
from voxtick.engine.kernels.suite import PLAIN

TOLERANCE = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
ROWS = {"sample": 56, "wide_ring_attention": 12, "feed": 40, "noise_keys": 130, "normed_linear": 19}

PUBLISHED = [
    ("ring_attention", (1, 16, 128, 500)),
    ("ring_attention", (2, 8, 64, 250)),  # Mimi's
    ("depth_attention", (31, 32, 16, 64)),
    ("voice_term", (16, 528)),
    ("sample", (1, 2048)),
    ("sample", (1, 8000)),  # for text, in float32
    ("gate", (5632,)),
    ("ring_attention", (1, 16, 64, 128)),  # Fish's
    ("snake", (432, 216)),
    ("wide_ring_attention", (1, 16, 128, 500)),
    ("normed_linear", (1024, 3072, False)),
    ("normed_linear", (2048, 11264, True)),
    ("sliding_windows", (1920, 64, 3, 1, True)),
    ("sliding_windows", (2, 512, 7, 1, False)),
    ("feed", (8,)),
    ("noise_keys", ()),
]
ODD = [
    ("ring_attention", (1, 3, 40, 70)),
    ("ring_attention", (2, 2, 16, 37)),
    ("depth_attention", (0, 1, 2, 16)),
    ("depth_attention", (4, 7, 3, 72)),
    ("voice_term", (5, 80)),
    ("sample", (2, 100)),
    ("gate", (1100,)),
    ("snake", (27, 13)),
    ("snake", (1, 1)),
    ("wide_ring_attention", (1, 1, 24, 40, 2)),
    ("normed_linear", (150, 21, False)),
    ("normed_linear", (40, 38, True)),
    ("sliding_windows", (300, 5, 3, 1, True)),
    ("sliding_windows", (2, 130, 7, 3, False)),  # fewer steps than it reaches back
    ("feed", (3,)),
    ("noise_keys", ()),
]


def arguments(case, sizes, dtype=torch.float32, device="cpu", rows=None):
    return getattr(Cases(dtype, device, rows or ROWS.get(case, 4)), case)(*sizes)


def kernel_of(case):
    return case.removeprefix("wide_")


def assert_twins(kernels, case, sizes, dtype=torch.float32, device="cpu", rows=None):
    ours, theirs = (arguments(case, sizes, dtype, device, rows) for _ in range(2))
    got, expected = getattr(kernels, kernel_of(case))(*ours), getattr(PLAIN, kernel_of(case))(*theirs)
    tolerance = {"atol": TOLERANCE[dtype], "rtol": TOLERANCE[dtype]} if got.is_floating_point() else {}
    torch.testing.assert_close(got, expected, **tolerance)
    if len(ours) > 1 and torch.is_tensor(ours[1]):  # the state that it updates
        torch.testing.assert_close(ours[1], theirs[1], equal_nan=True, **tolerance)
