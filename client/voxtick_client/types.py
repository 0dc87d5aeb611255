"""What goes into a context and what comes out."""

from dataclasses import dataclass
from typing import Literal, TypedDict

DEFAULT_URL = "ws://127.0.0.1:8080"
DEFAULT_SAMPLE_RATE = 24_000


class SpeechOptions(TypedDict, total=False):
    """`None` stands for the server's default."""

    model: str | None
    voice: str | None
    voices: list[str] | None
    language: str | None
    pronunciations: dict[str, str] | None
    keep_markup: list[str] | None
    speed: float | None
    seed: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    repetition_penalty: float | None
    cfg: float | None
    padding_bonus: float | None


class Options(SpeechOptions, total=False):
    encoding: Literal["pcm_s16le", "pcm_f32le", "mulaw", "alaw", "opus"] | None
    sample_rate: int | None
    id_offset: int | None


@dataclass(frozen=True)
class Audio:
    data: bytes
    flags: int
    stop_s: float  # the length of the context's audio, with this frame


@dataclass(frozen=True)
class Word:
    text: str  # as it was sent
    spoken: str  # as the model got it
    start_s: float
    stop_s: float


@dataclass(frozen=True)
class Status:
    """The model is waiting for more words."""

    flags: int


@dataclass(frozen=True)
class Flushed:
    """All audio for the text before a `flush` has been yielded."""


Event = Audio | Word | Status | Flushed


class VoxtickError(Exception):
    """`code` is one of the server's, or `unauthorized`, or `connection_failed`."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message, code)
        self.message, self.code = message, code

    def __str__(self) -> str:
        return self.message

    @property
    def retryable(self) -> bool:
        return self.code in ("overloaded", "engine_failed", "connection_failed")
