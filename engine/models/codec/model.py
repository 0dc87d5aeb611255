"""A codec behind the slot interface: a tick decodes one frame for each slot."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ....common.errors import RequestError, SetupError
from ....voices.formats import NoVoices, Prepared, Raw
from ....voices.recording import Prefix, Recording
from ...codecs.loading import LoadedCodec
from ...codecs.stepper import Stepper
from ...interface.config import Config
from ...interface.slots import (
    VOICED_STEP,
    Codes,
    Entry,
    Flag,
    ModelInfo,
    Phase,
    Sampling,
    SlotModel,
    SpeakerVoices,
    Tick,
)
from ...kernels.suite import PLAIN
from ...runtime.graphs import Capture
from ...runtime.memory import MemoryNeeds, free_bytes, plan_memory
from ...runtime.warm_up import path_name

ROW_BYTES_PER_SAMPLE = 6000  # the windows of the widest convolution, and what is alive beside them


@dataclass(slots=True)
class _Slot:
    queued: deque[np.ndarray] = field(default_factory=deque)  # each [frames, codebooks], and none empty
    ended: bool = False
    finished: bool = False  # Its last tick has been launched.
    unread: int = 0  # ticks that have been launched

    def take_frame(self) -> np.ndarray:
        frames = self.queued.popleft()
        if len(frames) > 1:
            self.queued.appendleft(frames[1:])
        return frames[:1]


class CodecModel(SlotModel):
    def __init__(self, slots: int | None, config: Config, capture: Capture | None = None) -> None:
        """Without `slots`, as many as fit."""
        if config.voice_folder or config.voice_encoder or config.cache_mb:
            raise SetupError("a codec has no voices and no cache to size: leave those options out")
        self._codec = codec = LoadedCodec(config)
        format, device = codec.format, codec.network.place.device
        self._stepper: Stepper | None = None
        self.slots = self.max_rows = 1
        if format.decodes:
            needs = MemoryNeeds(0, codec.network.slot_bytes, ROW_BYTES_PER_SAMPLE * format.frame_samples)
            plan = plan_memory(slots, config, needs, free_bytes(device))
            self.slots, self.max_rows = plan.slots, plan.rows
            self._stepper = codec.stepper(plan.slots, 1, plan.rows, capture)
        self.info = ModelInfo(
            str(device),
            NoVoices(),
            self.slots,
            frozenset(),
            codes=format,
            path=self._stepper.path if self._stepper else path_name(PLAIN, in_graphs=False),
            degraded=codec.network.place.tuning.degraded,
        )
        self._open: dict[int, _Slot] = {}

    def time_tick(self, rows: int) -> float:
        return self._stepper.time_tick(rows) if self._stepper else 0

    def encode(self, voice: Raw) -> Prepared:
        assert isinstance(voice, Recording)
        return Prefix.of(self._codec.encode(voice.pcm))

    def open(self, slot: int, voices: SpeakerVoices, sampling: Sampling) -> object:
        self._codec.format.check_decodes()
        self._open[slot] = _Slot()

    def push(self, slot: int, entry: Entry) -> None:
        if not isinstance(entry, Codes):
            raise RequestError("a codec takes codes, not text")
        self._open[slot].queued.append(entry.frames)

    def end(self, slot: int) -> None:
        self._open[slot].ended = True

    def free(self, slot: int) -> None:
        assert self._stepper
        del self._open[slot]
        self._stepper.reset(slot)

    def phase(self, slot: int) -> Phase:
        state = self._open[slot]
        if state.queued:
            return Phase.SPEAKING
        # It must not ask for more codes until its last frame has been read.
        if state.finished or state.unread:
            return Phase.COMPUTING
        return Phase.STARTING if state.ended else Phase.NEEDS_WORDS

    def tick(self, slots: list[int]) -> Callable[[], Tick]:
        """A codec gives exactly one frame of audio for each frame of codes.

        So if a slot is ended after its last frame has gone out, it finishes in a tick with no audio.
        """
        assert self._stepper
        states = {slot: self._open[slot] for slot in slots}
        voiced = [slot for slot, state in states.items() if state.queued]
        frames = [states[slot].take_frame() for slot in voiced]
        pcm = self._stepper.launch(voiced, np.stack(frames)) if voiced else None
        flags = dict.fromkeys(voiced, VOICED_STEP)
        for slot, state in states.items():
            state.unread += 1
            if state.ended and not state.queued:
                state.finished = True
                flags[slot] = flags.get(slot, Flag(0)) | Flag.IS_EOS

        def read() -> Tick:
            for state in states.values():
                state.unread -= 1
            tick = Tick({slot: each for slot, each in flags.items() if self._open.get(slot) is states[slot]})
            if rows := [row for row, slot in enumerate(voiced) if slot in tick.flags]:
                assert pcm
                tick.voiced, tick.pcm = [voiced[row] for row in rows], pcm()[rows]
            return tick

        return read
