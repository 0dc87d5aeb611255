"""The kernels that a tick calls."""

from torch import Tensor

from .depth_attention import depth_attention
from .feeder import feed
from .linear import Norm, gate
from .ring_attention import Window, ring_attention
from .sampling import Draw, noise_keys, sample
from .snake import snake
from .voice_term import VoiceRows, voice_term
from .windows import sliding_windows


class Kernels:
    """In plain PyTorch, which runs anywhere and defines the right result. Tuned suites override these."""

    name = "PyTorch"

    def ring_attention(self, qkv: Tensor, pool: Tensor, window: Window) -> Tensor:
        return ring_attention(qkv, pool, window)

    def depth_attention(self, qkv: Tensor, cache: Tensor, step: int) -> Tensor:
        return depth_attention(qkv, cache, step)

    def voice_term(self, products: Tensor, heads: int, voices: VoiceRows) -> Tensor:
        return voice_term(products, heads, voices)

    def sample(self, logits: Tensor, draw: Draw, index: int) -> Tensor:
        return sample(logits, draw, index)

    def noise_keys(self, seeds: Tensor, steps: Tensor) -> Tensor:
        return noise_keys(seeds, steps)

    def feed(self, offers: Tensor, state: Tensor, rows: Tensor, wishes: Tensor, max_padding: int) -> Tensor:
        return feed(offers, state, rows, wishes, max_padding)

    def gate(self, x: Tensor) -> Tensor:
        return gate(x)

    def normed_linear(self, x: Tensor, norm: Norm, matrix: Tensor, gated: bool) -> Tensor:
        """x [B, inputs], matrix [outputs, inputs]"""
        y = norm(x) @ matrix.mT
        return self.gate(y) if gated else y

    def sliding_windows(self, x: Tensor, past: Tensor, slots: Tensor, dilation: int, elu: bool) -> Tensor:
        return sliding_windows(x, past, slots, dilation, elu)

    def snake(self, x: Tensor, terms: Tensor) -> Tensor:
        return snake(x, terms)


PLAIN = Kernels()
