"""What crosses between the gateway and the worker process. Streams are named by id, never by slot."""

import math
import mmap
import os
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ...common.errors import RequestError
from ...voices.formats import Prepared, Raw
from .capacity import Capacity
from .config import Config
from .family import ModelFamily
from .slots import Entry, ModelInfo, Sampling, SpeakerVoices, WordTime

# PCM goes through this many banks of shared memory. The worker waits when the gateway has all of them.
PCM_BANKS = 4
CPU_SLOTS = 8
Slots = int | Literal["auto"]
LOADING_STALL_SECONDS = 60  # Imports and drivers hold the GIL for long.


@dataclass(frozen=True)
class Load:
    """The first message. The worker answers with a `ModelInfo` or a `SetupError`."""

    family: ModelFamily  # which the worker asks to load the model
    slots: int | None  # `None` for as many as fit
    config: Config
    warm_voice: Raw | None = None  # to prepare before answering


def loads_for(family: ModelFamily, config: Config, slots: Slots | None) -> list[Load]:
    """One for each device in a list such as `cuda:0,cuda:1`. Without `slots`, a GPU takes as many as fit."""

    def load(device: str) -> Load:
        count = slots or (CPU_SLOTS if device == "cpu" else "auto")
        return Load(family, None if count == "auto" else count, config.model_copy(update={"device": device}))

    return [load(device.strip()) for device in config.device.split(",")]


@dataclass(frozen=True)
class Alive:
    """The worker's loop has come round. It says so a few times a second, with or without work."""

    next_within: float  # the longest that healthy work could delay the next, in seconds


@dataclass(frozen=True)
class OpenSlot:
    """The gateway keeps count, so a slot is free."""

    stream: int
    voices: SpeakerVoices
    sampling: Sampling
    background: bool = False  # Nobody is listening as it is made, so it gets only spare time.
    speed: float = 1  # at which its listener plays it


class Push(NamedTuple):
    stream: int
    entries: list[Entry]


@dataclass(frozen=True)
class EndInput:
    stream: int


@dataclass(frozen=True)
class Hold:
    stream: int
    held: bool


@dataclass(frozen=True)
class FreeSlot:
    stream: int


@dataclass(frozen=True)
class Forget:
    """The stream will have no more segments."""

    stream: int


@dataclass(frozen=True)
class Acknowledge:
    """The gateway is done with the oldest report's bank."""


@dataclass(frozen=True)
class Encode:
    """The worker answers with `Encoded`, between its reports."""

    job: int
    voice: Raw


@dataclass(frozen=True)
class Encoded:
    job: int
    result: Prepared | RequestError


Command = OpenSlot | Push | EndInput | Hold | FreeSlot | Forget | Acknowledge | Encode


@dataclass
class Report:
    """One tick."""

    bank: int
    voiced: list[int] = field(default_factory=list)  # The stream of each row of the bank.
    flags: list[int] = field(default_factory=list)  # of each row
    words: list[tuple[int, WordTime]] = field(default_factory=list)
    starved: dict[int, int] = field(default_factory=dict)  # stream -> entries that it had received
    finished: list[int] = field(default_factory=list)
    failed: dict[int, RequestError] = field(default_factory=dict)
    tick_seconds: float | None = None  # if any slot ran
    capacity: Capacity | None = None  # if the estimate has changed


def map_pcm(descriptor: int, info: ModelInfo) -> np.ndarray:
    """The worker maps it first, which gives the file its size."""
    shape = (PCM_BANKS, info.slots, info.framing.samples)
    os.ftruncate(descriptor, size := 4 * math.prod(shape))
    return np.frombuffer(mmap.mmap(descriptor, size), np.float32).reshape(shape)
