"""What `speak` yields. Their fields are those of voxtick-client's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Audio:
    data: bytes
    flags: int
    stop_s: float  # the length of the stream's audio, with this frame


@dataclass(frozen=True)
class Word:
    text: str  # as it was given
    spoken: str  # as the model got it
    start_s: float
    stop_s: float
