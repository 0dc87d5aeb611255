"""A phrase model behind the slot interface. Threads speak the phrases, and a tick only hands out frames."""

import math
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache, cached

from ....common.errors import RequestError, SetupError, first_line
from ....common.garbage import FreedMemory, keep_freed_memory, return_freed_memory
from ....voices.files import check_file
from ....voices.formats import FileFormat, Prepared, Raw, VoiceFile
from ...interface.capacity import BUSY_SHARE
from ...interface.config import DEFAULT_TEMPERATURE, Config
from ...interface.slots import (
    FRAME_SECONDS,
    Codes,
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
from .cores import CORES, Cores
from .cuts import cut_after, cut_before, cut_short, is_outsized
from .job import Job
from .loaded_voice import LoadedVoice
from .pieces import AudioPiece, pause, pieces_of
from .speaker import Phrase, Speaker

SPEAKERS_KEPT_IN_MEMORY = 4
# Durations are exponential in the noise, so much more of it could make a phrase minutes long.
MAX_VARIATION = 1.5
SLOTS_PER_CORE = 8  # if no number is given
GIVE_WAY_SECONDS = 2.0  # After a piece this long, a listener can wait while other phrases have a turn.
PHRASES_REMEMBERED = 32  # whose costs give the estimate of capacity


class _Words(NamedTuple):
    speaker: int
    words: list[str]


class _Rest(NamedTuple):
    """What is left of a phrase that comes in parts."""

    speaker: int
    speak: Callable[[], Phrase]


@dataclass
class _Slot:
    voices: list[VoiceFile]
    random: np.random.Generator
    variation: float
    words: list[str] = field(default_factory=list)  # of the phrase that is still open
    speaker: int = 0  # of those words
    characters: int = 0  # in the phrases before it
    loaded: dict[int, LoadedVoice] = field(default_factory=dict)  # by speaker
    waiting: deque[_Words | _Rest | Pause] = field(default_factory=deque)
    job: Job | None = None  # It speaks one phrase, and adds each piece to `ready`.
    debt: float = 0  # as its last job left it
    ready: deque[AudioPiece] = field(default_factory=deque)
    frames_spoken: int = 0  # by its jobs so far
    frames: deque[np.ndarray] = field(default_factory=deque)
    word_frames: set[int] = field(default_factory=set)  # in which a word starts
    frames_sent: int = 0
    text_ended: bool = False

    @property
    def finished(self) -> bool:
        return self.text_ended and not (self.frames or self.waiting or self.job or self.ready)


class PhraseModel(SlotModel):
    # A family may change these in a subclass.
    settings = frozenset({"seed", "temperature"})  # as in `ModelInfo`
    starts_short = False  # for a model of which nothing is heard until its first phrase is whole
    voices_kept: int | None = None  # in memory, besides those of open streams

    def __init__(
        self,
        slots: int | None,
        config: Config,
        voices: FileFormat,
        load_speaker: Callable[[Path], Speaker],
        path: str,
        reads_phonemes: bool = False,
    ) -> None:
        """`load_speaker` is given a voice's file. `path` and `reads_phonemes` are as in `ModelInfo`."""
        self._title = title = voices.title
        if config.device != "cpu":
            raise SetupError(f"{title} runs on the CPU, not on {config.device!r}: leave out --device")
        if config.dtype is not None or config.n_q is not None or config.voice_encoder:
            raise SetupError(f"--dtype, --n-q and --voice-encoder apply to Kyutai's model, not to {title}")
        self.slots = self.max_rows = slots = slots or SLOTS_PER_CORE * CORES
        self.info = ModelInfo("cpu", voices, slots, self.settings, reads_phonemes=reads_phonemes, path=path)
        self._load_speaker = load_speaker
        self._temperature = config.temp
        # A voice that has left the cache stays here for as long as a stream holds it.
        self._alive: WeakValueDictionary[VoiceFile, LoadedVoice] = WeakValueDictionary()
        kept = LRUCache(self.voices_kept or SPEAKERS_KEPT_IN_MEMORY)
        # With the condition, streams that want the same voice wait for one load.
        self._load = cached(kept, condition=threading.Condition())(self._read)
        self._cores = Cores(CORES)
        self._costs: deque[tuple[float, int]] = deque(maxlen=PHRASES_REMEMBERED)  # seconds, frames
        self._open: dict[int, _Slot] = {}
        keep_freed_memory()
        self._freed_memory = FreedMemory()

    @property
    def most_streams(self) -> float:
        seconds, frames = map(sum, zip((0, 0), *self._costs.copy(), strict=True))
        if len(self._costs) < PHRASES_REMEMBERED // 4:
            return math.inf
        return max(1, int(BUSY_SHARE * CORES * frames * FRAME_SECONDS / seconds))

    def encode(self, voice: Raw) -> Prepared:
        assert isinstance(voice, VoiceFile)
        self._load(_whole(voice)).gain(voice.speaker)
        return voice

    def open(self, slot: int, voices: SpeakerVoices, sampling: Sampling) -> object:
        temperature = self._temperature if sampling.temperature is None else sampling.temperature
        variation = min(temperature / DEFAULT_TEMPERATURE, MAX_VARIATION)
        files = [voice for voice in voices if isinstance(voice, VoiceFile)]
        state = self._open[slot] = _Slot(files, np.random.default_rng(sampling.seed), variation)
        state.loaded = {
            index: voice for index, file in enumerate(files) if (voice := self._alive.get(_whole(file)))
        }
        return state.loaded

    def push(self, slot: int, entry: Entry) -> None:
        state = self._open[slot]
        if isinstance(entry, Pause):
            self._close_phrase(state)
            state.waiting.append(entry)
        elif isinstance(entry, Codes) or entry.tokens is not None:
            raise RequestError(f"{self._title} takes text, not tokens")
        else:
            if (
                (entry.speaker or 0) != state.speaker
                or cut_before(state.words, entry.text)
                or (self.starts_short and cut_short(state.words, entry.text, state.characters))
            ):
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
        state = self._open.pop(slot)
        if state.job:
            state.job.stop()

    def phase(self, slot: int) -> Phase:
        state = self._open[slot]
        is_done = state.job is not None and state.job.is_done
        if state.job and is_done and not state.job.error:
            state.debt, state.job, is_done = state.job.debt, None, False
        if state.frames or state.ready or state.finished or is_done:
            return Phase.SPEAKING
        return Phase.COMPUTING if state.job or state.waiting else Phase.NEEDS_WORDS

    def compute(self, slots: list[int]) -> None:
        states = [self._open[slot] for slot in slots]
        for state in states:
            if state.job:
                continue
            if isinstance(entry := state.waiting.popleft(), Pause):
                state.ready.append(pause(entry.frames))
            else:
                state.job = job = Job(partial(self._speak, state, entry), self._cores.clock, state.debt)
                job.is_first = not state.frames_spoken
                job.is_outsized = isinstance(entry, _Rest) or is_outsized(entry.words)
        self._cores.grant([state.job for state in states if state.job])

    def on_idle(self) -> None:
        """Gives back what past phrases used, or the worker would stay as large as at its busiest moment."""
        if self._cores.are_idle:
            self._freed_memory.return_if_due()

    def tick(self, slots: list[int]) -> Callable[[], Tick]:
        tick, frames = Tick(), []
        for slot in slots:
            state, flags = self._open[slot], Flag.AR_STEP
            if not state.frames and state.ready:
                tick.words += [(slot, word) for word in self._begin(state, state.ready.popleft())]
            elif not state.frames and state.job and state.job.error:
                tick.failures[slot] = state.job.error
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

    def _begin(self, state: _Slot, piece: AudioPiece) -> list[WordTime]:
        state.frames.extend(piece.frames)
        if piece.words:
            state.word_frames = {
                state.frames_sent + int(word.start_s / FRAME_SECONDS) for word in piece.words
            }
        offset = state.frames_sent * FRAME_SECONDS
        return [WordTime(offset + word.start_s, offset + word.stop_s) for word in piece.words]

    def _close_phrase(self, state: _Slot) -> None:
        if state.words:
            state.waiting.append(_Words(state.speaker, state.words))
            state.characters += sum(map(len, state.words))
            state.words = []

    def _speak(self, state: _Slot, entry: _Words | _Rest, job: Job) -> None:
        file = state.voices[entry.speaker]
        if entry.speaker not in state.loaded:
            state.loaded[entry.speaker] = self._load(_whole(file))
        voice = state.loaded[entry.speaker]
        gain = voice.gain(file.speaker)
        began, before = job.seconds, state.frames_spoken
        if isinstance(entry, _Rest):
            phrase = entry.speak()
        else:
            phrase = voice.speaker(file.speaker).speak(entry.words, state.random, state.variation)
        for piece in pieces_of(phrase, gain, before * FRAME_SECONDS):
            state.frames_spoken += len(piece.frames)
            state.ready.append(piece)
            job.deliver(seconds := len(piece.frames) * FRAME_SECONDS)
            if seconds >= GIVE_WAY_SECONDS and not piece.is_last:
                job.give_way()
        frames = state.frames_spoken - before
        if phrase.rest:
            state.waiting.appendleft(_Rest(entry.speaker, partial(phrase.rest, frames * FRAME_SECONDS)))
        if frames and not job.has_wasted_time:  # Or else one caller's text could have others refused.
            self._costs.append((job.seconds - began, frames))

    def _read(self, file: VoiceFile) -> LoadedVoice:
        try:
            check_file(file.path.stat())
            voice = LoadedVoice(self._load_speaker(file.path), self._cores)
            voice.gain(None)  # It also warms the voice up, and shows that it can speak.
        except Exception as error:  # Damaged files fail in each loader's own way.
            reason = error.strerror if isinstance(error, OSError) else first_line(error)
            raise RequestError(f"{self._title} cannot load {file.path.name!r} ({reason})") from error
        self._alive[file] = voice
        return_freed_memory()  # A loader makes several copies of the weights on its way.
        return voice


def _whole(file: VoiceFile) -> VoiceFile:
    """The speakers of a file share one loaded voice."""
    return replace(file, speaker=None)
