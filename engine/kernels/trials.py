"""Tries each tuned kernel against its twin, at a model's own sizes and where a short rehearsal does not
reach: on many rows, past a page of the cache and past the ring's wrap."""

from typing import Any

import torch
from torch import Tensor

from .cases import Cases
from .linear import Norm
from .ring_attention import Window
from .sampling import Draw
from .suite import PLAIN, Kernels
from .voice_term import VoiceRows

LEAST_ROWS = 7  # to have each kind of row that the cases cycle through
MOST_ROWS = 160  # More than any kernel's block of rows. Wider trials would take gigabytes.
NARROW_ROWS = (3, 40)  # for a kernel that has a way of its own for few rows
# The relative error of the worst row, of which rounding alone gives less than a third.
TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.01, torch.bfloat16: 0.05}
TIES_ALLOWED = 0.03  # the share of samples that rounding may change


class Disagreement(Exception):
    pass


class Trials(Kernels):
    """Acts as the plain kernels, but first checks `tuned` against them at each new size."""

    def __init__(self, tuned: Kernels, rows: int) -> None:
        self._tuned, self._rows = tuned, min(max(rows, LEAST_ROWS), MOST_ROWS)
        self._tried: set[tuple[Any, ...]] = set()

    def ring_attention(self, qkv: Tensor, pool: Tensor, window: Window) -> Tensor:
        sizes = (window.positions.shape[1], *pool.shape[-2:], window.context)
        self._try("ring_attention", qkv, *sizes)
        self._try("wide_ring_attention", qkv, *sizes, window.lanes)
        return super().ring_attention(qkv, pool, window)

    def depth_attention(self, qkv: Tensor, cache: Tensor, step: int) -> Tensor:
        self._try("depth_attention", qkv, cache.shape[1] - 1, cache.shape[1], *cache.shape[3:])
        return super().depth_attention(qkv, cache, step)

    def voice_term(self, products: Tensor, heads: int, voices: VoiceRows) -> Tensor:
        self._try("voice_term", products, heads, voices.bank.shape[2])
        return super().voice_term(products, heads, voices)

    def sample(self, logits: Tensor, draw: Draw, index: int) -> Tensor:
        self._try("sample", logits, *logits.shape[1:])
        return super().sample(logits, draw, index)

    def noise_keys(self, seeds: Tensor, steps: Tensor) -> Tensor:
        self._try("noise_keys", seeds)
        return super().noise_keys(seeds, steps)

    def feed(self, offers: Tensor, state: Tensor, rows: Tensor, wishes: Tensor, max_padding: int) -> Tensor:
        self._try("feed", offers, max_padding)
        return super().feed(offers, state, rows, wishes, max_padding)

    def gate(self, x: Tensor) -> Tensor:
        self._try("gate", x, x.shape[1] // 2)
        return super().gate(x)

    def normed_linear(self, x: Tensor, norm: Norm, matrix: Tensor, gated: bool) -> Tensor:
        if norm.bias is None:
            for rows in NARROW_ROWS:
                self._try("normed_linear", x, x.shape[1], len(matrix), gated, norm.eps, most_rows=rows)
        return super().normed_linear(x, norm, matrix, gated)

    def sliding_windows(self, x: Tensor, past: Tensor, slots: Tensor, dilation: int, elu: bool) -> Tensor:
        self._try("sliding_windows", x, *x.shape[1:], past.shape[1] // dilation + 1, dilation, elu)
        return super().sliding_windows(x, past, slots, dilation, elu)

    def snake(self, x: Tensor, terms: Tensor) -> Tensor:
        self._try("snake", x, x.shape[-1], -(-x.shape[-1] // 2))
        return super().snake(x, terms)

    def _try(self, case: str, like: Tensor, *sizes: Any, most_rows: int = MOST_ROWS) -> None:
        name, rows = case.removeprefix("wide_"), min(self._rows, most_rows)
        is_plain = getattr(type(self._tuned), name) is getattr(Kernels, name)
        if is_plain or (trial := (case, like.dtype, rows, *sizes)) in self._tried:
            return
        self._tried.add(trial)
        ours, theirs = (getattr(Cases(like.dtype, like.device, rows), case)(*sizes) for _ in range(2))
        results = [(getattr(self._tuned, name)(*ours), getattr(PLAIN, name)(*theirs))]
        if len(ours) > 1 and isinstance(ours[1], Tensor):
            results.append((ours[1], theirs[1]))
        for got, expected in results:
            wrong = _wrong_rows(got, expected)
            if wrong > (1 + TIES_ALLOWED * len(got) if name == "sample" else 0):
                raise Disagreement(f"their {name.replace('_', ' ')} is wrong in {wrong} of {len(got)} rows")


def _wrong_rows(got: Tensor, expected: Tensor) -> int:
    got, expected = got.reshape(len(got), -1), expected.reshape(len(got), -1)
    if not got.is_floating_point():
        return int((got != expected).any(1).sum())
    error, size = (
        torch.linalg.vector_norm(x, dim=1, dtype=torch.float32) for x in (got - expected, expected)
    )
    return len(got) - int((error <= TOLERANCE[got.dtype] * size).sum())
