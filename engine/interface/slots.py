"""The interface that every model offers: a fixed table of slots, advanced one tick at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag, auto
from itertools import compress
from typing import Annotated, NamedTuple, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ...common.errors import RequestError
from ...voices.formats import Prepared, Raw, VoiceFormat
from .code_format import CodeFormat

MAX_SLOTS = 4096
SAMPLE_RATE = 24_000
FRAME_SAMPLES = 1920
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE


class Framing(NamedTuple):
    """The rate of a model's audio and the size of its frames. Only codecs differ from the default."""

    sample_rate: int = SAMPLE_RATE
    samples: int = FRAME_SAMPLES

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate


class Flag(IntFlag):
    """What happened to a slot in one step. Names and values are moshi-server's."""

    HAS_PCM = 1
    IS_EOS = 2
    WORD_FINISHED = 4  # Despite the name, a word or a pause starts.
    AR_STEP = 8
    MISSING_WORDS = 16


VOICED_STEP = Flag.AR_STEP | Flag.HAS_PCM
# For loops over every row, since each operation on a `Flag` is a call into Python.
IS_EOS, MISSING_WORDS = int(Flag.IS_EOS), int(Flag.MISSING_WORDS)


class Phase(IntEnum):  # A plain enum is slow to hash, and each tick looks up the phase of every row.
    NEEDS_WORDS = auto()
    COMPUTING = auto()  # It waits for something other than words, such as work outside the tick.
    STARTING = auto()  # Its next step is cheap and yields no audio.
    SPEAKING = auto()


class Word(NamedTuple):
    text: str = ""
    tokens: tuple[int, ...] | None = None  # in place of `text`
    # When the speaker changes, a token before the word marks it. `None` adds no mark.
    speaker: int | None = 0


@dataclass(frozen=True)
class Pause:
    frames: int


@dataclass(frozen=True, slots=True)
class Codes:
    frames: np.ndarray  # [one or more, codebooks], checked. Only a codec takes these, and nothing else.


Entry = Word | Pause | Codes
SpeakerVoices = tuple[Prepared, ...]  # by speaker
SPEAKER_TOKENS = (1, 2)  # The first is also BOS.
Temperature = Annotated[float, Field(ge=0, le=10)]
Guidance = Annotated[float, Field(ge=0, le=10)]
PaddingBonus = Annotated[float, Field(ge=-100, le=100)]


def by_speaker(voices: Sequence[Prepared]) -> SpeakerVoices:
    """Gives each speaker a voice. As in moshi-server, a lone voice is used for both."""
    return (voices[0],) * 2 if len(voices) == 1 else tuple(voices)


class Sampling(BaseModel):
    """One stream's settings. `None` stands for the model's default, and for a random seed."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int | None = Field(default=None, ge=0, lt=2**64)
    temperature: Temperature | None = None
    top_k: int = Field(default=250, ge=0)  # 0 for no limit
    top_p: float = Field(default=1.0, gt=0, le=1)
    repetition_penalty: float = Field(default=1.0, ge=0.1, le=10)
    cfg: Guidance | None = None
    padding_bonus: PaddingBonus | None = None


class WordTime(NamedTuple):
    """When a word starts and stops, in seconds from the start of the slot's audio."""

    start_s: float
    stop_s: float


@dataclass
class Tick:
    """What one tick produced."""

    flags: dict[int, Flag] = field(default_factory=dict)  # by slot
    voiced: list[int] = field(default_factory=list)  # The slot of each row of `pcm` and `codes`.
    pcm: np.ndarray = field(default_factory=lambda: np.empty((0, FRAME_SAMPLES), np.float32))
    codes: np.ndarray | None = None  # [rows, 1 + codebooks], text first
    words: list[tuple[int, WordTime]] = field(default_factory=list)  # Each pushed word once, in order.
    failures: dict[int, RequestError] = field(default_factory=dict)  # These slots also have IS_EOS.
    seconds: float | None = None
    # A starting slot may take several steps in one tick. These are the flags of all but its last.
    earlier_flags: dict[int, list[Flag]] = field(default_factory=dict)

    def fail_non_finite(self) -> None:
        """End each slot whose frame is not all numbers, without that frame."""
        with np.errstate(invalid="ignore", over="ignore"):
            sound = np.isfinite(self.pcm.sum(1))
        if sound.all():
            return
        for slot in compress(self.voiced, ~sound):
            self.failures[slot] = RequestError("the model's output was not finite", "engine_failed")
            self.flags[slot] = Flag.IS_EOS
        self.voiced, self.pcm = list(compress(self.voiced, sound)), self.pcm[sound]
        self.codes = None if self.codes is None else self.codes[sound]


@dataclass(frozen=True)
class ModelInfo:
    device: str
    voices: VoiceFormat
    slots: int
    settings: frozenset[str] = frozenset(Sampling.model_fields)  # of `Sampling`, that have an effect
    reads_phonemes: bool = False
    codes: CodeFormat | None = None  # if it is a codec
    path: str = ""  # how it runs, such as "Triton kernels in graphs"
    degraded: str | None = None  # why that is not the tuned path
    most_speakers: int = len(SPEAKER_TOKENS)  # voices in one stream
    takes_prompt_tokens: bool = False  # whether `voices.prompt` can make a voice of a client's codes

    @property
    def framing(self) -> Framing:
        return Framing(self.codes.sample_rate, self.codes.frame_samples) if self.codes else Framing()


class SlotModel(Protocol):
    """`open` and `push` raise `RequestError` for bad input and leave other slots alone."""

    slots: int
    max_rows: int  # slots in one tick
    info: ModelInfo
    longest_context: int = 0  # steps that a slot attends to at most, if a tick's time depends on them

    @property
    def most_streams(self) -> float:
        """How many streams the work outside the tick keeps up with, at speed 1."""
        return math.inf

    @property
    def room(self) -> int:
        """How many more streams the model's memory could start now. Below 0, some are waiting for it."""
        return self.slots

    def compute(self, slots: list[int]) -> None:
        """Start work outside the tick for these computing slots, which come most urgent first."""

    def on_idle(self) -> None:
        """A worker calls this a few times a second while no slot is computing or has a step to take."""

    def time_tick(self, rows: int) -> float:
        """The seconds that a tick of so many speaking slots takes with empty contexts. It changes no slot.

        It is also called between real ticks, once all their results have been read.
        """
        return 0

    def time_long_tick(self, rows: int) -> float:
        """The same, when each of them attends to `longest_context` steps."""
        return self.time_tick(rows)

    def context(self, slot: int) -> int:
        """The steps that an open slot attends to now."""
        return 0

    def encode(self, voice: Raw) -> Prepared:
        """Prepare a voice. It may take seconds, so it is called from another thread than the rest."""
        ...

    def open(self, slot: int, voices: SpeakerVoices, sampling: Sampling) -> object:
        """Starts a stream in a free slot.

        For as long as the caller keeps the result, the same voices can be opened again, even if their files
        have been changed or deleted.
        """

    def push(self, slot: int, entry: Entry) -> None: ...

    def end(self, slot: int) -> None:
        """No more entries will come."""

    def free(self, slot: int) -> None: ...

    def phase(self, slot: int) -> Phase: ...

    def tick(self, slots: list[int]) -> Callable[[], Tick]:
        """Advance each speaking slot by one step, and each starting slot by one or more.

        The result waits for the tick. One more may be launched before it is called, and it leaves out slots
        that were freed meanwhile.
        """
        ...
