"""Made-up arguments for each kernel. Instances with the same settings give equal, new tensors."""

from typing import Any

import torch
from torch import Tensor

from .feeder import COUNTERS, OFFERED
from .linear import Norm
from .ring_attention import PAGE_STEPS, Window, rotations
from .sampling import Draw, SamplingWork, noise_keys
from .snake import snake_terms
from .voice_term import VoiceRows

Arguments = tuple[Any, ...]  # If a kernel updates one of them, it is the second.


class Cases:
    def __init__(
        self, dtype: torch.dtype = torch.float32, device: torch.device | str = "cpu", rows: int = 4
    ) -> None:
        self.dtype, self.device, self.rows = dtype, device, rows
        self.random = torch.Generator(device).manual_seed(0)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.random, device=self.device).to(self.dtype)

    def integers(self, low: int, high: int, *shape: int) -> Tensor:
        return torch.randint(low, high, shape, generator=self.random, device=self.device)

    def shuffled(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.random, device=self.device)

    def tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def cycled(self, values: list[Any]) -> Tensor:
        return self.tensor([values[row % len(values)] for row in range(self.rows)])

    def ring_attention(self, steps: int, heads: int, size: int, context: int) -> Arguments:
        """Rows that are new, within a page, at the ring's end and far past it, in shuffled pages."""
        starts = self.tensor([0, 5, context - steps, context - 1, 3 * context + 7])
        pages = -(-context // PAGE_STEPS)
        table = self.shuffled(len(starts) * pages).view(len(starts), -1)
        positions = starts[:, None] + self.tensor(range(steps))
        window = Window(table, positions, rotations(positions, size, 10_000), context, pages)
        return self._attending(window, table.numel(), heads, size)

    def wide_ring_attention(
        self, steps: int, heads: int, size: int, context: int, lanes: int = 1
    ) -> Arguments:
        """Many short rings. With one step a row, they come in runs that cross the end of the first page."""
        run, row = 5 if steps == 1 else 1, self.tensor(range(self.rows)).repeat_interleave(lanes)
        rings = row // run * lanes + self.tensor(range(len(row))) % lanes
        ring_pages, count = -(-context // PAGE_STEPS), (self.rows // run + 1) * lanes
        pages = min(2, ring_pages)
        table = row.new_zeros(len(row), ring_pages)
        table[:, :pages] = self.shuffled(count * pages).view(count, pages)[rings]
        first = max(0, min(PAGE_STEPS - 2, context - 8))
        positions = (first + row // run % 3 + row % run)[:, None] + self.tensor(range(steps))
        turns, earlier = rotations(positions, size, 10_000), row % run if run > 1 else None
        window = Window(table, positions, turns, context, pages, earlier, lanes)
        return self._attending(window, count * pages, heads, size)

    def _attending(self, window: Window, pages: int, heads: int, size: int) -> Arguments:
        qkv = self.normal(window.positions.numel(), 3 * heads * size)
        return qkv, self.normal(pages, PAGE_STEPS, 2, heads, size), window

    def depth_attention(self, step: int, steps: int, heads: int, size: int) -> Arguments:
        cache = self.normal(self.rows, steps, 2, heads, size)
        cache[:, step:] = torch.nan  # as uninitialised memory may be
        return self.normal(self.rows, 3 * heads * size), cache, step

    def voice_term(self, heads: int, width: int) -> Arguments:
        """No voice, one in one place, one in two places, and a dialogue."""
        bank = self.normal(3, 125, width) * 2 * width**-0.5
        bank[0] = 0
        voices = VoiceRows(bank, self.cycled([[0, 0], [1, 0], [2, 2], [2, 1]]), 2)
        return self.normal(self.rows, heads * (width + 640)), heads, voices

    def sample(self, lanes: int, count: int) -> Arguments:
        settings = [
            [0, 1, 1, 1, 2],
            [0.6, max(1, count // 8), 1, 1, 1],
            [1.5, count, 1, 1, 3],
            [1, count, 0.5, 1, 0.5],
            [0.8, 4, 0.9, 2.5, 2],
            [1, 2, 1, 0.3, 2],
            [0, count, 1e-6, 1, 1],
        ]
        logits, rows = 2 * self.normal(self.rows, lanes, count), self.tensor(range(self.rows))
        likely = logits[:, 0].topk(min(16, count)).indices
        recent = likely.repeat(2, 1, 16)[..., :16].contiguous()
        recent[0], recent[1, :, 1::2], recent[1, :, 2] = -1, -1, recent[1, :, 0]
        keys, work = noise_keys(-rows.int(), rows), SamplingWork(count, top_p=True, penalty=True)
        return logits, Draw(self.cycled(settings).float(), keys, recent, 1, count, work), 1

    def noise_keys(self) -> Arguments:
        return self.integers(-(2**31), 2**31, self.rows).int(), self.integers(0, 100_000, self.rows)

    def feed(self, max_padding: int) -> Arguments:
        slots = self.rows + 2
        state = torch.cat([self.integers(-1, 2, slots, COUNTERS), self.integers(0, 2, slots, OFFERED)], 1)
        offers = torch.cat(
            [self.integers(0, 6, self.rows, 2 * OFFERED), self.integers(0, 2, self.rows, 1)], 1
        )
        return offers, state, self.shuffled(slots)[: self.rows], self.integers(0, 2, self.rows), max_padding

    def gate(self, count: int) -> Arguments:
        return (4 * self.normal(self.rows, 2 * count),)

    def normed_linear(self, inputs: int, outputs: int, gated: bool, eps: float = 1e-8) -> Arguments:
        x = self.normal(self.rows, inputs) * self.cycled([1, 30, 0.1])[:, None].to(self.dtype)
        norm = Norm(1 + 0.2 * self.normal(inputs), None, eps)
        return x, norm, self.normal(outputs, inputs) * inputs**-0.5, gated

    def sliding_windows(self, steps: int, channels: int, taps: int, dilation: int, elu: bool) -> Arguments:
        """The past is part of a wider table, as a slot's is."""
        slots, reach = self.rows + 2, (taps - 1) * dilation
        past = self.normal(slots, reach + 3, channels)[:, 1 : 1 + reach]
        return self.normal(self.rows, steps, channels), past, self.shuffled(slots)[: self.rows], dilation, elu

    def snake(self, channels: int, snaking: int) -> Arguments:
        alpha = self.normal(snaking).abs().float().cpu() + 0.3
        return 6 * self.normal(self.rows, 37, channels), self.tensor(snake_terms(alpha, channels))
