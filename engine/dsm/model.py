"""The host's half of a tick: Kyutai's model behind the slot interface."""

import logging
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch

from ...voices.embedding import Embedding, read_embedding
from ...voices.errors import RequestError, SetupError, first_line
from ...voices.folder import choose_default, list_voices
from ..config import Config
from ..graphs import Capture, CudaCapture, Stage
from ..slots import FRAME_SECONDS, Entry, Flag, ModelInfo, Pause, Phase, Sampling, Tick, Voice, WordTime
from . import checkpoint
from .device import choose_placement, fitting
from .feeder import BOS, Feeder, Move, Pacing
from .network import Network

logger = logging.getLogger(__name__)

USUAL_DEFAULT_VOICES = ("default.wav", "unmute-prod-website/default_voice.wav")
VOICES_KEPT_IN_MEMORY = 256
MAX_WORD_TOKENS = 1024


@dataclass
class _Slot:
    feeder: Feeder
    has_words: bool = False


class DsmModel:
    @torch.inference_mode()
    def __init__(self, slots: int, config: Config, capture: Capture | None = None) -> None:
        """`capture` records the stages as graphs. On a GPU it defaults to CUDA graphs."""
        if slots < 1:
            raise SetupError(f"the number of slots must be at least 1, not {slots}")
        place = choose_placement(config)
        files = checkpoint.locate(config)
        self._voice_files = list_voices(files.voices, files.voice_suffix)
        default_voice = choose_default(self._voice_files, config.default_voice, USUAL_DEFAULT_VOICES)
        loaded = checkpoint.load(files)
        codebooks = config.n_q or loaded.lm.dep_q
        if codebooks > loaded.lm.dep_q:
            raise SetupError(f"n_q is {codebooks}, but this model has {loaded.lm.dep_q} codebooks")
        with fitting(place, slots):
            self.network = network = Network(loaded, config, codebooks, slots, place)

        self.slots = slots
        self.info = ModelInfo(
            str(place.device), frozenset(self._voice_files), default_voice, network.voices.channels
        )
        self._read_voice = lru_cache(VOICES_KEPT_IN_MEMORY)(
            partial(read_embedding, channels=network.voices.channels)
        )
        self._embedding(default_voice)  # A broken default should stop the start, not each stream.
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

    def _warm_up(self, capture: Capture | None) -> None:
        self.uses_graphs = self.network.sampler.fixed_shapes = capture is not None
        try:
            for stage in (self._text, self._depth, self._codec):
                stage.warm_up(capture)
        except RuntimeError as error:
            if capture is None:
                raise
            logger.warning("cannot record graphs (%s): serving without them, more slowly", first_line(error))
            self._warm_up(None)

    @torch.inference_mode()
    def open(self, slot: int, voice: Voice, sampling: Sampling) -> None:
        # As in moshi-server, a voice file fills two speaker places and an inline voice one.
        if isinstance(voice, np.ndarray):
            self.network.assign(slot, self.info.inline_voice(voice), 1, sampling)
        else:
            self.network.assign(slot, self._embedding(voice), 2, sampling)
        self._open[slot] = _Slot(Feeder(self._pacing))

    def _embedding(self, name: str | None) -> Embedding:
        return self._read_voice(self._voice_files[self.info.voice_named(name)])

    def push(self, slot: int, entry: Entry) -> None:
        state = self._open[slot]
        if isinstance(entry, Pause):
            state.feeder.add_pause(entry.frames)
            return
        tokens = tuple(self._tokenizer.Encode(entry.text)) if entry.tokens is None else entry.tokens
        if entry.add_bos and tokens and tokens[0] != BOS and not state.has_words:
            tokens = (BOS, *tokens)
        if len(tokens) > MAX_WORD_TOKENS:
            raise RequestError(f"a word has {len(tokens)} tokens; the limit is {MAX_WORD_TOKENS}", "limit")
        for token in tokens:
            if not 0 <= token < self._vocabulary:
                raise RequestError(f"token {token} is outside the vocabulary, 0 to {self._vocabulary - 1}")
        state.feeder.add_word(tokens)
        state.has_words |= bool(tokens)

    def end(self, slot: int) -> None:
        self._open[slot].feeder.text_ended = True

    @torch.inference_mode()
    def free(self, slot: int) -> None:
        del self._open[slot]
        self.network.release(slot)

    def phase(self, slot: int) -> Phase:
        feeder = self._open[slot].feeder
        if not feeder.can_step:
            return Phase.NEEDS_WORDS
        return Phase.STARTING if feeder.step < self._first_frame_step else Phase.SPEAKING

    @torch.inference_mode()
    def tick(self, slots: list[int]) -> Tick:
        network = self.network
        steps = {slot: self._open[slot].feeder.step for slot in slots}
        moves = [self._open[slot].feeder.moves() for slot in slots]
        voiced = self._launch(steps, moves)

        tick = Tick(voiced=voiced)
        wants_word = network.wants_word[: len(slots)].tolist()  # The tick's first wait for the device.
        if voiced:
            tick.pcm = network.pcm[: len(voiced)].cpu().numpy()
            tick.codes = network.codes[: len(voiced)].cpu().numpy()
        for slot, options, wanted in zip(slots, moves, wants_word, strict=True):
            self._record(tick, slot, options[wanted])
        return tick

    def _launch(self, steps: dict[int, int], moves: list[tuple[Move, Move]]) -> list[int]:
        """Queue each stage for the slots that need it, and return those that get a frame."""
        network, first_frame = self.network, self._first_frame_step
        text = torch.tensor(
            [(wait.main, wait.second, advance.main, advance.second) for wait, advance in moves]
        )
        network.text_moves[: len(moves)].copy_(text.view(-1, 2, 2), non_blocking=True)
        self._text.run(
            list(steps), max(network.cache.reserve(slot, step + 1) for slot, step in steps.items())
        )

        due = {slot: self._codebooks_due[min(step, first_frame)] for slot, step in steps.items()}
        if sounding := [slot for slot in steps if due[slot]]:
            self._depth.run(sounding, max(due.values()))

        if voiced := [slot for slot, step in steps.items() if step >= first_frame]:
            pages = max(network.codec.reserve(slot, steps[slot] + 1 - first_frame) for slot in voiced)
            self._codec.run(voiced, pages)
        return voiced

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
