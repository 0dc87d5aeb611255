"""A model that costs nothing, to load the gateway with. It does not speak: every word is the same hum."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...common.errors import SetupError
from ...voices.embedding import Embedding
from ...voices.formats import NoVoices, Prepared, Raw
from ..interface.config import Config
from ..interface.family import ModelFamily
from ..interface.slots import (
    FRAME_SAMPLES,
    FRAME_SECONDS,
    MAX_SLOTS,
    SAMPLE_RATE,
    VOICED_STEP,
    Entry,
    Flag,
    ModelInfo,
    Pause,
    Phase,
    Sampling,
    SlotModel,
    SpeakerVoices,
    Tick,
    WordTime,
)

FRAMES_PER_WORD = 4
# With no wait the worker would spin on ticks of one row, which no real model makes.
TICK_SECONDS = 0.005
SILENT = FRAMES_PER_WORD  # the frame after a word's
FIRST, LAST = VOICED_STEP | Flag.WORD_FINISHED, VOICED_STEP | Flag.IS_EOS


def _frames() -> np.ndarray:
    """A gliding pitch with overtones and breath. Opus would get through zeros far faster than speech."""
    turn = np.linspace(0, 2 * np.pi, FRAMES_PER_WORD * FRAME_SAMPLES, endpoint=False)
    phase = np.cumsum(2 * np.pi * (125 + 20 * np.sin(turn)) / SAMPLE_RATE)
    tone = np.sum([np.sin(overtone * phase) / overtone for overtone in range(1, 40)], axis=0)
    breath = np.random.default_rng(0).normal(0, 0.1, len(turn))
    word = 0.02 * (tone + breath) * (1.2 - np.cos(turn))
    return np.pad(word, (0, FRAME_SAMPLES)).astype(np.float32).reshape(-1, FRAME_SAMPLES)


@dataclass(slots=True)
class _Slot:
    entries: deque[Entry] = field(default_factory=deque)
    frames_left: int = 0  # of the current entry
    in_pause: bool = False
    frames_sent: int = 0
    text_ended: bool = False


class HumFamily(ModelFamily):
    name = "hum"
    is_built_in = cpu_only = True

    def load(self, slots: int | None, config: Config) -> SlotModel:
        return HumModel(slots, config)


HUM = HumFamily()


class HumModel(SlotModel):
    def __init__(self, slots: int | None, config: Config) -> None:
        if config.device != "cpu" or config.dtype is not None or config.n_q is not None:
            raise SetupError("hum computes nothing: leave out --device, --dtype and --n-q")
        self.slots = self.max_rows = slots or MAX_SLOTS
        self.info = ModelInfo("cpu", NoVoices(), self.slots, frozenset({"seed"}), path="NumPy")
        self._frames = _frames()
        self._open: dict[int, _Slot] = {}
        self._next_tick = 0.0

    def encode(self, voice: Raw) -> Prepared:
        assert isinstance(voice, Embedding)
        return voice

    def open(self, slot: int, voices: SpeakerVoices, sampling: Sampling) -> object:
        self._open[slot] = _Slot()

    def push(self, slot: int, entry: Entry) -> None:
        self._open[slot].entries.append(entry)

    def end(self, slot: int) -> None:
        self._open[slot].text_ended = True

    def free(self, slot: int) -> None:
        del self._open[slot]

    def phase(self, slot: int) -> Phase:
        state = self._open[slot]
        return Phase.SPEAKING if state.frames_left or state.entries or state.text_ended else Phase.NEEDS_WORDS

    def tick(self, slots: list[int]) -> Callable[[], Tick]:
        time.sleep(max(0, self._next_tick - time.monotonic()))
        self._next_tick = time.monotonic() + TICK_SECONDS
        tick, rows = Tick(voiced=list(slots)), []
        for slot in slots:
            state, flags = self._open[slot], VOICED_STEP
            if not state.frames_left:
                entry = state.entries.popleft() if state.entries else None
                flags = FIRST if entry else LAST
                entry = entry or Pause(1)  # IS_EOS needs a frame.
                state.in_pause = isinstance(entry, Pause)
                state.frames_left = entry.frames if isinstance(entry, Pause) else FRAMES_PER_WORD
                if not state.in_pause:
                    start_s = state.frames_sent * FRAME_SECONDS
                    tick.words.append((slot, WordTime(start_s, start_s + FRAMES_PER_WORD * FRAME_SECONDS)))
            rows.append(SILENT if state.in_pause else FRAMES_PER_WORD - state.frames_left)
            state.frames_left -= 1
            state.frames_sent += 1
            tick.flags[slot] = flags
        tick.pcm = self._frames[rows]
        return lambda: tick
