"""The host's half of a tick: Kyutai's model behind the slot interface."""

import logging
from collections.abc import Hashable
from dataclasses import dataclass

import torch
from cachetools import LRUCache

from ...voices.errors import RequestError, SetupError, first_line
from ...voices.formats import Prepared, Raw
from ...voices.recording import Prefix, Recording
from ..config import Config
from ..graphs import Capture, CudaCapture, Stage
from ..slots import (
    FRAME_SECONDS,
    SPEAKER_TOKENS,
    Entry,
    Flag,
    ModelInfo,
    Pause,
    Phase,
    Sampling,
    Tick,
    Voices,
    WordTime,
)
from . import checkpoint
from .device import choose_placement, fitting
from .feeder import NOTHING, Feeder, Move, Pacing
from .files import expand, locate
from .network import Network
from .voice_encoder import EmbeddingEncoder, PrefixEncoder

logger = logging.getLogger(__name__)

PREFIX_STATES_KEPT = 16  # on the device
MAX_WORD_TOKENS = 1024
NO_TEXT = Move(NOTHING, NOTHING, (), (), 0, 0)


@dataclass
class _Slot:
    feeder: Feeder
    prefix_key: Hashable
    prefix_steps: int = 0
    unprimed: int = 0  # steps of the prefix that have yet to run, before the feeder's first
    speaker: int | None = None

    @property
    def step(self) -> int:
        return self.prefix_steps - self.unprimed + self.feeder.step


class DsmModel:
    def __init__(self, slots: int, config: Config, capture: Capture | None = None) -> None:
        """`capture` records the stages as graphs. On a GPU it defaults to CUDA graphs."""
        if slots < 1:
            raise SetupError(f"the number of slots must be at least 1, not {slots}")
        place = choose_placement(config)
        files = locate(config)
        loaded = checkpoint.load(files)
        codebooks = config.n_q or loaded.lm.dep_q
        if codebooks > loaded.lm.dep_q:
            raise SetupError(f"n_q is {codebooks}, but this model has {loaded.lm.dep_q} codebooks")
        with fitting(place, slots), torch.inference_mode():
            self.network = network = Network(loaded, config, files.voices.channels, codebooks, slots, place)

        self.slots, self.config = slots, config
        self.info = ModelInfo(str(place.device), files.voices, slots)
        self._encoder: PrefixEncoder | EmbeddingEncoder | None = None
        if files.voices.kind == "prefix":
            self._encoder = PrefixEncoder(loaded.mimi, loaded.lm.dep_q, place.device)
        elif config.voice_encoder:
            self._encoder = EmbeddingEncoder(
                expand(config.voice_encoder), files.voices.channels, files.mimi_config, place.device
            )
        self._prefix_states: LRUCache[Hashable, list[torch.Tensor]] = LRUCache(PREFIX_STATES_KEPT)
        self._tokenizer = loaded.tokenizer
        self._vocabulary: int = loaded.lm.text_card
        self._pacing = Pacing(
            loaded.lookahead, config.initial_padding, config.max_padding, config.padding_between
        )
        first_steps = [loaded.audio_delay + delay for delay in loaded.lm.delays[1 : 1 + codebooks]]
        self._first_frame_step: int = loaded.audio_delay + max(loaded.lm.delays)
        self._tail_steps = self._first_frame_step + config.final_padding
        self._open: dict[int, _Slot] = {}

        # The depth model has only the semantic codebook to choose until the acoustic ones begin.
        self._codebooks_due = [
            max((index + 1 for index, first in enumerate(first_steps) if first <= step), default=0)
            for step in range(self._first_frame_step + 1)
        ]
        self._text = Stage(network.text_stage, network.cache.buckets, slots, place.device)
        self._depth = Stage(network.depth_stage, sorted(set(self._codebooks_due) - {0}), slots, place.device)
        self._codec = Stage(network.codec_stage, network.codec.cache.buckets, slots, place.device)
        if capture is None and place.device.type == "cuda" and not config.eager:
            capture = CudaCapture(place.device)
        with fitting(place, slots):
            self._warm_up(capture)

    @torch.inference_mode()
    def _warm_up(self, capture: Capture | None) -> None:
        self.uses_graphs = capture is not None
        self.network.fix_shapes(self.uses_graphs)
        try:
            for stage in (self._text, self._depth, self._codec):
                stage.warm_up(capture)
        except RuntimeError as error:
            if capture is None:
                raise
            logger.warning("cannot record graphs (%s): serving without them, more slowly", first_line(error))
            self._warm_up(None)

    def encode(self, voice: Raw) -> Prepared:
        assert self._encoder and isinstance(voice, Recording)
        return self._encoder(voice)

    @torch.inference_mode()
    def open(self, slot: int, voices: Voices, sampling: Sampling) -> None:
        state = self._open[slot] = _Slot(Feeder(self._pacing), self.network.assign(slot, voices, sampling))
        if isinstance(voices[0], Prefix):
            state.prefix_steps = len(voices[0].codes)
            if saved := self._prefix_states.get(state.prefix_key):
                self.network.restore(slot, saved)
            else:
                state.unprimed = state.prefix_steps

    def push(self, slot: int, entry: Entry) -> None:
        state = self._open[slot]
        if isinstance(entry, Pause):
            state.feeder.add_pause(entry.frames)
            return
        tokens = tuple(self._tokenizer.Encode(entry.text)) if entry.tokens is None else entry.tokens
        if tokens and entry.speaker not in (None, state.speaker) and not state.prefix_steps:
            state.speaker = entry.speaker
            mark = SPEAKER_TOKENS[entry.speaker or 0]
            tokens = tokens if tokens[0] == mark else (mark, *tokens)
        if len(tokens) > MAX_WORD_TOKENS:
            raise RequestError(f"a word has {len(tokens)} tokens; the limit is {MAX_WORD_TOKENS}", "limit")
        for token in tokens:
            if not 0 <= token < self._vocabulary:
                raise RequestError(f"token {token} is outside the vocabulary, 0 to {self._vocabulary - 1}")
        state.feeder.add_word(tokens)

    def end(self, slot: int) -> None:
        self._open[slot].feeder.text_ended = True

    @torch.inference_mode()
    def free(self, slot: int) -> None:
        del self._open[slot]
        self.network.release(slot)

    def phase(self, slot: int) -> Phase:
        feeder = self._open[slot].feeder
        if not (feeder.can_step or self._open[slot].unprimed):
            return Phase.NEEDS_WORDS
        return Phase.STARTING if feeder.step < self._first_frame_step else Phase.SPEAKING

    @torch.inference_mode()
    def tick(self, slots: list[int]) -> Tick:
        network = self.network
        states = {slot: self._open[slot] for slot in slots}
        moves = [(NO_TEXT, NO_TEXT) if state.unprimed else state.feeder.moves() for state in states.values()]
        voiced = self._launch(states, moves)

        tick = Tick(voiced=voiced)
        wants_word = network.wants_word[: len(slots)].tolist()  # The tick's first wait for the device.
        if voiced:
            tick.pcm = network.pcm[: len(voiced)].cpu().numpy()
            tick.codes = network.codes[: len(voiced)].cpu().numpy()
        for slot, options, wanted in zip(slots, moves, wants_word, strict=True):
            if states[slot].unprimed:
                self._prime(tick, slot)
            else:
                self._record(tick, slot, options[wanted])
        return tick

    def _launch(self, states: dict[int, _Slot], moves: list[tuple[Move, Move]]) -> list[int]:
        """Queue each stage for the slots that need it, and return those that get a frame."""
        network, first_frame = self.network, self._first_frame_step
        text = torch.tensor(
            [(wait.main, wait.second, advance.main, advance.second) for wait, advance in moves]
        )
        network.text_moves[: len(moves)].copy_(text.view(-1, 2, 2), non_blocking=True)
        pages = max(network.cache.reserve(slot, state.step + 1) for slot, state in states.items())
        self._text.run(list(states), pages)

        due = {
            slot: self._codebooks_due[min(state.feeder.step, first_frame)] for slot, state in states.items()
        }
        if sounding := [slot for slot, state in states.items() if due[slot] and not state.unprimed]:
            self._depth.run(sounding, max(due.values()))

        # The frames that each slot will have decoded. A prefix's come last, and are not given out.
        frames = {
            slot: state.step + 1 - first_frame
            for slot, state in states.items()
            if state.feeder.step >= first_frame
        }
        voiced = list(frames)
        frames |= {slot: state.step + 1 for slot, state in states.items() if state.unprimed}
        if frames:
            self._codec.run(list(frames), max(network.codec.reserve(*each) for each in frames.items()))
        return voiced

    def _prime(self, tick: Tick, slot: int) -> None:
        state = self._open[slot]
        state.unprimed -= 1
        tick.flags[slot] = Flag(0)  # Otherwise a stream's steps would depend on whether its prefix was known.
        if not state.unprimed:
            self._prefix_states[state.prefix_key] = self.network.save(slot)

    def _record(self, tick: Tick, slot: int, move: Move) -> None:
        feeder = self._open[slot].feeder
        flags = Flag.AR_STEP | Flag.HAS_PCM if feeder.step >= self._first_frame_step else Flag.AR_STEP
        started, word = feeder.take(move)
        if started:
            flags |= Flag.WORD_FINISHED
        if word is not None:
            tick.words.append((slot, WordTime(word[0] * FRAME_SECONDS, word[1] * FRAME_SECONDS)))
        if feeder.end_step is not None and feeder.step >= feeder.end_step + self._tail_steps:
            flags |= Flag.IS_EOS
        tick.flags[slot] = flags
