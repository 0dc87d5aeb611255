"""Piper behind the slot interface. Phrases are spoken in a pool; a tick only hands out frames."""

import os
import re
import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from ...voices.errors import RequestError, SetupError, first_line
from ...voices.folder import choose_default, list_voices
from ...voices.hub import download_file
from ..config import DEFAULT_TEMPERATURE, Config
from ..slots import FRAME_SECONDS, Entry, Flag, ModelInfo, Pause, Phase, Sampling, Tick, Voice, WordTime
from .phrases import cut_after, cut_before
from .speaker import Phrase, Speaker, silence

HUB_REPO = "rhasspy/piper-voices"
DEFAULT_VOICE = "en_US-ljspeech-medium"
SPEAKERS_KEPT_IN_MEMORY = 4
# Durations are exponential in the noise, so much more of it could make a phrase minutes long.
MAX_VARIATION = 1.5


@dataclass
class _Slot:
    voice: str
    random: np.random.Generator
    variation: float
    words: list[str] = field(default_factory=list)  # of the phrase that is still open
    waiting: deque[list[str] | Pause] = field(default_factory=deque)
    upcoming: Future[Phrase] | None = None  # One at a time, so that a long text cannot fill the pool.
    frames: deque[np.ndarray] = field(default_factory=deque)
    word_frames: set[int] = field(default_factory=set)  # in which a word starts
    frames_sent: int = 0
    text_ended: bool = False

    @property
    def finished(self) -> bool:
        return self.text_ended and not self.frames and self.upcoming is None


class PiperModel:
    def __init__(self, slots: int, config: Config) -> None:
        if config.device != "cpu":
            raise SetupError(f"Piper runs on the CPU, not on {config.device!r}: leave out --device")
        if config.dtype is not None or config.n_q is not None:
            raise SetupError("--dtype and --n-q apply to Kyutai's model, not to Piper")
        if config.voice_folder is None:
            name = config.default_voice or DEFAULT_VOICE
            self._files = {name: _download_voice(name)}
        else:
            self._files = list_voices(str(config.voice_folder), ".onnx")
        default_voice = choose_default(self._files, config.default_voice, [DEFAULT_VOICE])
        self.slots = slots
        self.info = ModelInfo("cpu", frozenset(self._files), default_voice, voice_channels=None)
        self._temperature = config.temp
        self._load = lru_cache(SPEAKERS_KEPT_IN_MEMORY)(Speaker)
        self._loading = {name: threading.Lock() for name in self._files}
        self._pool = ThreadPoolExecutor(os.cpu_count(), "piper")
        self._open: dict[int, _Slot] = {}
        self._speak(_Slot(default_voice, np.random.default_rng(), 1), ["Ready."])

    def open(self, slot: int, voice: Voice, sampling: Sampling) -> None:
        if isinstance(voice, np.ndarray):
            raise RequestError("Piper takes voices by name, not as embeddings")
        temperature = self._temperature if sampling.temperature is None else sampling.temperature
        variation = min(temperature / DEFAULT_TEMPERATURE, MAX_VARIATION)
        self._open[slot] = _Slot(
            self.info.voice_named(voice), np.random.default_rng(sampling.seed), variation
        )

    def push(self, slot: int, entry: Entry) -> None:
        state = self._open[slot]
        if isinstance(entry, Pause):
            self._close_phrase(state)
            state.waiting.append(entry)
        elif entry.tokens is not None:
            raise RequestError("Piper takes text, not tokens")
        else:
            if cut_before(state.words, entry.text):
                self._close_phrase(state)
            state.words.append(entry.text)
            if cut_after(state.words):
                self._close_phrase(state)
        self._prepare_next(state)

    def end(self, slot: int) -> None:
        state = self._open[slot]
        state.text_ended = True
        self._close_phrase(state)
        state.waiting.append(Pause(1))  # The speech may all have gone out, and IS_EOS needs a frame.
        self._prepare_next(state)

    def free(self, slot: int) -> None:
        if upcoming := self._open.pop(slot).upcoming:
            upcoming.cancel()

    def phase(self, slot: int) -> Phase:
        state = self._open[slot]
        if state.frames or state.finished or (state.upcoming and state.upcoming.done()):
            return Phase.SPEAKING
        return Phase.COMPUTING if state.upcoming else Phase.NEEDS_WORDS

    def tick(self, slots: list[int]) -> Tick:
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
        return tick

    def _begin(self, state: _Slot, phrase: Phrase) -> list[WordTime]:
        state.upcoming = None
        self._prepare_next(state)
        state.frames.extend(phrase.frames)
        state.word_frames = {state.frames_sent + int(word.start_s / FRAME_SECONDS) for word in phrase.words}
        offset = state.frames_sent * FRAME_SECONDS
        return [WordTime(offset + word.start_s, offset + word.stop_s) for word in phrase.words]

    def _close_phrase(self, state: _Slot) -> None:
        if state.words:
            state.waiting.append(state.words)
            state.words = []

    def _prepare_next(self, state: _Slot) -> None:
        if state.upcoming is None and state.waiting:
            state.upcoming = self._pool.submit(self._speak, state, state.waiting.popleft())

    def _speak(self, state: _Slot, phrase: list[str] | Pause) -> Phrase:
        if isinstance(phrase, Pause):
            return silence(phrase.frames)
        with self._loading[state.voice]:
            speaker = self._load(self._files[state.voice])
        return speaker.speak(phrase, state.random, state.variation)


def _download_voice(name: str) -> Path:
    match = re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", name)
    if match is None:
        raise SetupError(f"{name!r} is not the name of a Piper voice, such as {DEFAULT_VOICE!r}")
    locale, language, speaker, quality = match.groups()
    path = f"{language}/{locale}/{speaker}/{quality}/{name}.onnx"
    download_file(HUB_REPO, f"{path}.json")
    return download_file(HUB_REPO, path)
