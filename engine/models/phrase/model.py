"""Piper behind the slot interface. Phrases are spoken in a pool; a tick only hands out frames."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import cast
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache, cached

from ...voices.errors import RequestError, SetupError, first_line
from ...voices.formats import Prepared, Raw, VoiceFormat
from ...voices.piper_file import PiperFile
from ..config import DEFAULT_TEMPERATURE, Config
from ..pace import BUSY_SHARE
from ..slots import (
    FRAME_SECONDS,
    Codes,
    Entry,
    Flag,
    ModelInfo,
    Pause,
    Phase,
    Sampling,
    SlotModel,
    Tick,
    Voices,
    WordTime,
)
from .phrases import cut_after, cut_before
from .speaker import Phrase, Speaker, silence

SPEAKERS_KEPT_IN_MEMORY = 4
# Durations are exponential in the noise, so much more of it could make a phrase minutes long.
MAX_VARIATION = 1.5
THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
SLOTS_PER_THREAD = 8  # if no number is given
PHRASES_REMEMBERED = 32
SETTINGS = frozenset({"seed", "temperature"})

_Words = tuple[int, list[str]]  # a phrase, with its speaker


@dataclass
class _Slot:
    voices: list[PiperFile]
    random: np.random.Generator
    variation: float
    words: list[str] = field(default_factory=list)  # of the phrase that is still open
    speaker: int = 0  # of those words
    loaded: dict[int, Speaker] = field(default_factory=dict)  # by speaker
    waiting: deque[_Words | Pause] = field(default_factory=deque)
    upcoming: Future[Phrase] | None = None
    frames: deque[np.ndarray] = field(default_factory=deque)
    word_frames: set[int] = field(default_factory=set)  # in which a word starts
    frames_sent: int = 0
    text_ended: bool = False

    @property
    def finished(self) -> bool:
        return self.text_ended and not (self.frames or self.waiting or self.upcoming)


class PiperModel(SlotModel):
    def __init__(self, slots: int | None, config: Config) -> None:
        if config.device != "cpu":
            raise SetupError(f"Piper runs on the CPU, not on {config.device!r}: leave out --device")
        if config.dtype is not None or config.n_q is not None or config.voice_encoder:
            raise SetupError("--dtype, --n-q and --voice-encoder apply to Kyutai's model, not to Piper")
        self.slots = self.max_rows = slots = slots or SLOTS_PER_THREAD * THREADS
        self.info = ModelInfo("cpu", VoiceFormat("piper"), slots, SETTINGS, reads_phonemes=True)
        self._temperature = config.temp
        self._alive: WeakValueDictionary[PiperFile, Speaker] = WeakValueDictionary()
        # With the condition, streams that want the same voice wait for one load.
        self._load = cached(LRUCache(SPEAKERS_KEPT_IN_MEMORY), condition=threading.Condition())(self._read)
        self._pool = ThreadPoolExecutor(THREADS, "piper")
        self._running: list[Future[Phrase]] = []
        self._costs: deque[tuple[float, int]] = deque(maxlen=PHRASES_REMEMBERED)  # seconds, frames
        self._open: dict[int, _Slot] = {}

    @property
    def most_streams(self) -> int:
        seconds, frames = map(sum, zip((0, 0), *self._costs.copy(), strict=True))
        if len(self._costs) < PHRASES_REMEMBERED // 4:
            return self.slots
        return max(1, int(BUSY_SHARE * THREADS * frames * FRAME_SECONDS / seconds))

    def encode(self, voice: Raw) -> Prepared:
        assert isinstance(voice, PiperFile)
        self._load(voice)
        return voice

    def open(self, slot: int, voices: Voices, sampling: Sampling) -> object:
        temperature = self._temperature if sampling.temperature is None else sampling.temperature
        variation = min(temperature / DEFAULT_TEMPERATURE, MAX_VARIATION)
        files = [voice for voice in voices if isinstance(voice, PiperFile)]
        state = self._open[slot] = _Slot(files, np.random.default_rng(sampling.seed), variation)
        state.loaded = {
            index: speaker for index, file in enumerate(files) if (speaker := self._alive.get(file))
        }
        return state.loaded

    def push(self, slot: int, entry: Entry) -> None:
        state = self._open[slot]
        if isinstance(entry, Pause):
            self._close_phrase(state)
            state.waiting.append(entry)
        elif isinstance(entry, Codes) or entry.tokens is not None:
            raise RequestError("Piper takes text, not tokens")
        else:
            if (entry.speaker or 0) != state.speaker or cut_before(state.words, entry.text):
                self._close_phrase(state)
            state.speaker = entry.speaker or 0
            state.words.append(entry.text)
            if cut_after(state.words):
                self._close_phrase(state)

    def end(self, slot: int) -> None:
        state = self._open[slot]
        state.text_ended = True
        self._close_phrase(state)
        state.waiting.append(Pause(1))  # The speech may all have gone out, and IS_EOS needs a frame.

    def free(self, slot: int) -> None:
        del self._open[slot]

    def phase(self, slot: int) -> Phase:
        state = self._open[slot]
        if state.frames or state.finished or (state.upcoming and state.upcoming.done()):
            return Phase.SPEAKING
        return Phase.COMPUTING if state.upcoming or state.waiting else Phase.NEEDS_WORDS

    def compute(self, slots: list[int]) -> None:
        """Nothing queues in the pool, where it could not be overtaken."""
        self._running = [phrase for phrase in self._running if not phrase.done()]
        for state in map(self._open.__getitem__, slots):
            if state.upcoming is None and isinstance(pause := state.waiting[0], Pause):
                state.waiting.popleft()
                state.upcoming = Future()
                state.upcoming.set_result(silence(pause.frames))
            elif state.upcoming is None and len(self._running) < THREADS:
                state.upcoming = self._pool.submit(self._speak, state, *cast(_Words, state.waiting.popleft()))
                self._running.append(state.upcoming)

    def tick(self, slots: list[int]) -> Callable[[], Tick]:
        tick, frames = Tick(), []
        for slot in slots:
            state, flags = self._open[slot], Flag.AR_STEP
            if not state.frames and state.upcoming:
                try:
                    tick.words += [(slot, word) for word in self._begin(state, state.upcoming.result())]
                except Exception as error:  # One phrase's failure must not stop other slots.
                    known = isinstance(error, RequestError)
                    tick.failures[slot] = error if known else RequestError(first_line(error), "engine_failed")
                    tick.flags[slot] = Flag.IS_EOS
                    continue
            if state.frames:
                frames.append(state.frames.popleft())
                tick.voiced.append(slot)
                flags |= Flag.HAS_PCM | (Flag.WORD_FINISHED if state.frames_sent in state.word_frames else 0)
                state.frames_sent += 1
            tick.flags[slot] = flags | Flag.IS_EOS if state.finished else flags
        if frames:
            tick.pcm = np.stack(frames)
        return lambda: tick

    def _begin(self, state: _Slot, phrase: Phrase) -> list[WordTime]:
        state.upcoming = None
        state.frames.extend(phrase.frames)
        state.word_frames = {state.frames_sent + int(word.start_s / FRAME_SECONDS) for word in phrase.words}
        offset = state.frames_sent * FRAME_SECONDS
        return [WordTime(offset + word.start_s, offset + word.stop_s) for word in phrase.words]

    def _close_phrase(self, state: _Slot) -> None:
        if state.words:
            state.waiting.append((state.speaker, state.words))
            state.words = []

    def _speak(self, state: _Slot, speaker: int, words: list[str]) -> Phrase:
        if speaker not in state.loaded:
            state.loaded[speaker] = self._load(state.voices[speaker])
        began = time.perf_counter()
        phrase = state.loaded[speaker].speak(words, state.random, state.variation)
        self._costs.append((time.perf_counter() - began, len(phrase.frames)))
        return phrase

    def _read(self, voice: PiperFile) -> Speaker:
        try:
            speaker = self._alive[voice] = Speaker(voice.path)
            speaker.speak(["Ready."], np.random.default_rng(), 1)
        except Exception as error:  # Damaged files fail in each loader's own way.
            reason = error.strerror if isinstance(error, OSError) else first_line(error)
            raise RequestError(f"Piper cannot load {voice.path.name!r} ({reason})") from error
        return speaker
