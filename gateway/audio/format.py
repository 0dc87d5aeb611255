"""The audio that a client asks for."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

from ...engine.interface.slots import SAMPLE_RATE
from .encoding import COMPRESSED, LEAST_BIT_RATE, OPUS_BITS_PER_SECOND, nearest_rate

Encoding = Literal["pcm_s16le", "pcm_f32le", "mulaw", "alaw", "opus"]
# The last two hold audio back, so a flush would not be heard. They suit only a whole text.
AnyEncoding = Encoding | Literal["mp3", "aac", "flac"]
SAMPLE_BYTES = {"pcm_s16le": 2, "pcm_f32le": 4, "mulaw": 1, "alaw": 1}


@dataclass(frozen=True)
class AudioFormat:
    encoding: AnyEncoding = "pcm_s16le"
    rate: int = SAMPLE_RATE
    speed: float = 1
    bit_rate: int | None = None  # of a lossy encoding, which otherwise has its own

    @property
    def coded_rate(self) -> int:
        """A compressed encoding may lack the rate that was asked for."""
        if self.encoding in COMPRESSED:
            return nearest_rate(COMPRESSED[self.encoding][0], self.rate)
        return self.rate

    @property
    def sample_bytes(self) -> int:
        """Of an encoding that is not compressed."""
        return SAMPLE_BYTES[self.encoding]

    @property
    def bytes_per_second(self) -> float:
        """At least."""
        if self.encoding in COMPRESSED:
            return min(max(self.bit_rate or math.inf, LEAST_BIT_RATE), OPUS_BITS_PER_SECOND) / 8
        return self.sample_bytes * self.rate

    @property
    def is_slow(self) -> bool:
        """It takes too long to be made on the event loop."""
        return self.encoding in COMPRESSED or self.speed != 1

    @property
    def kind(self) -> Hashable:
        """Formats of one kind cost about the same to make. Rounding bounds the number of kinds."""
        return self.encoding, round(self.coded_rate / 8000), self.speed != 1 and math.ceil(4 * self.speed)
