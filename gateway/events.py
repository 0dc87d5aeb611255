"""What a stream gives its route, in order."""

from dataclasses import dataclass

import numpy as np

from ..engine.slots import Flag

# Plain integers, because each operation on a `Flag` is a call into Python.
IS_EOS = int(Flag.IS_EOS)  # It marks the last frame of a segment.


@dataclass(slots=True)
class Audio:
    pcm: np.ndarray
    flags: int


@dataclass(slots=True)
class Spoken:
    text: str  # as the client wrote it
    spoken: str  # as the model got it
    start_s: float
    stop_s: float


@dataclass(frozen=True, slots=True)
class Starved:
    """The slot has begun to wait for words."""


@dataclass(frozen=True, slots=True)
class Flushed:
    """All that came before the client's flush is in earlier events."""


Event = Audio | Spoken | Starved | Flushed
