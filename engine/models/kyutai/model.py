"""Kyutai's model behind the slot interface."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import torch

from ....common.errors import SetupError
from ....common.paths import expand
from ....voices.formats import Prepared, Raw
from ....voices.recording import Prefix, Recording
from ...interface.config import Config
from ...interface.slots import (
    FRAME_SECONDS,
    VOICED_STEP,
    Entry,
    Flag,
    ModelInfo,
    Phase,
    Sampling,
    SlotModel,
    SpeakerVoices,
    Tick,
    WordTime,
)
from ...kernels.suite import Kernels
from ...runtime.device import choose_placement, explain_out_of_memory
from ...runtime.graphs import Capture, CudaCapture
from ...runtime.placement import Tuning
from ...runtime.tuning import tuned
from ...runtime.warm_up import path_name
from .attention_cost import full_ring_seconds
from .checkpoint import loading as checkpoint
from .checkpoint.files import locate
from .checkpoint.voices import PrefixFormat
from .device.network import KyutaiNetwork
from .host.script import Taken, WordScript
from .host.stream import CacheSegment, SlotText
from .paging import Paging
from .stages import Launched, Stages
from .voice_encoder import EmbeddingEncoder, PrefixEncoder
from .warm_up import compare_with_plain

logger = logging.getLogger(__name__)


def count_codebooks(config: Config, loaded: checkpoint.MoshiModules) -> int:
    if (codebooks := config.n_q or loaded.lm.dep_q) > loaded.lm.dep_q:
        raise SetupError(f"n_q is {codebooks}, but this model has {loaded.lm.dep_q} codebooks")
    return codebooks


class KyutaiModel(SlotModel):
    def __init__(
        self, slots: int | None, config: Config, capture: Capture | None = None, tuning: Tuning | None = None
    ) -> None:
        """Without `slots`, as many as fit. `capture` and `tuning` default to the device's own."""
        if slots is not None and slots < 1:
            raise SetupError(f"the number of slots must be at least 1, not {slots}")
        place = choose_placement(config)
        files = locate(config)
        loaded = checkpoint.load(files)
        codebooks = count_codebooks(config, loaded)
        if not config.eager:
            place = replace(place, tuning=tuning) if tuning else tuned(place)
            capture = capture or (CudaCapture(place.device) if place.device.type == "cuda" else None)
        with explain_out_of_memory(place, slots), torch.inference_mode():
            self.network = network = KyutaiNetwork(
                loaded, config, files.voice_channels, codebooks, slots, place
            )

        self.slots, self.max_rows = network.plan.slots, network.plan.rows
        self.config, self.place = config, place
        clones = isinstance(files.voices, PrefixFormat)
        self.info = ModelInfo(
            str(place.device),
            files.voices,
            self.slots,
            most_speakers=1 if clones else 2,
            takes_prompt_tokens=clones,
        )
        self._encoder: PrefixEncoder | EmbeddingEncoder | None = None
        if clones:
            self._encoder = PrefixEncoder(loaded.mimi, loaded.lm.dep_q, place.device)
        elif config.voice_encoder:
            self._encoder = EmbeddingEncoder(
                expand(config.voice_encoder), files.voice_channels, files.mimi_config, place.device
            )
        self._tokenizer = loaded.tokenizer
        self._vocabulary: int = loaded.lm.text_card
        self._open: dict[int, SlotText] = {}
        self._paging = Paging(network)
        self._unread = 0  # ticks that have been launched and not yet read
        self.longest_context = network.cache.shape.context
        self.stages = Stages(network, place)
        del loaded
        with explain_out_of_memory(place, self.slots):
            self.stages.warm_up(lambda: compare_with_plain(self), capture)
        path = path_name(place.kernels, self.uses_graphs)
        self.info = replace(self.info, path=path, degraded=place.tuning.degraded)
        if not config.eager and place.device.type != "meta":
            self.stages.start_guessing()

    @property
    def uses_graphs(self) -> bool:
        return self.stages.uses_graphs

    @property
    def room(self) -> int:
        return self.slots if self.network.cache.holds_every_ring else self._paging.room

    @property
    def lacks_pages(self) -> bool:
        return self._paging.is_short

    def eagerly(self, kernels: Kernels) -> AbstractContextManager[None]:
        return self.stages.eagerly(kernels)

    def time_tick(self, rows: int) -> float:
        if rows == 1 and not self._open and self.stages.guesser:
            self.stages.guesser.check_timings()
        return self.stages.time_tick(rows)

    def time_long_tick(self, rows: int) -> float:
        network, codec = self.network, self.network.codec.network
        assert codec.attention
        each = network.lanes * full_ring_seconds(network.cache.shape, 1, self.place)
        each += full_ring_seconds(codec.attention, codec.steps_per_frame, codec.place)
        return self.time_tick(rows) + rows * each

    def context(self, slot: int) -> int:
        segment = self._open[slot].segment
        return min(segment.prefix_steps + segment.step, self.longest_context)

    def encode(self, voice: Raw) -> Prepared:
        assert self._encoder and isinstance(voice, Recording)
        return self._encoder(voice)

    def open(self, slot: int, voices: SpeakerVoices, sampling: Sampling) -> None:
        self._open[slot] = stream = SlotText(voices, sampling, self._begin_segment(slot, voices, sampling))
        self._paging.wait(slot, stream)

    @torch.inference_mode()
    def _begin_segment(self, slot: int, voices: SpeakerVoices, sampling: Sampling) -> CacheSegment:
        key = self.network.assign(slot, voices, sampling)
        prefix_steps = len(voices[0].codes) if isinstance(voices[0], Prefix) else 0
        saved = self.stages.prefix_states.get(key)
        delay = 0 if saved else prefix_steps
        segment = CacheSegment(WordScript(self.network.pacing, delay), key, prefix_steps, saved, step=-delay)
        self.network.feeder.assign(slot, segment.script)
        segment.lead_in = self.stages.lead_in(segment.script, prefix_steps)
        return segment

    def push(self, slot: int, entry: Entry) -> None:
        stream = self._open[slot]
        stream.push(entry, self._tokenizer, self._vocabulary)
        self._paging.admit(slot, stream)

    def end(self, slot: int) -> None:
        stream = self._open[slot]
        stream.text_ended = True
        self._paging.admit(slot, stream)

    def park(self, slot: int) -> bool:
        """Move the pages of a slot that needs words to the host's memory, unless they are there already."""
        return self._paging.park(slot, self._open[slot].segment)

    @torch.inference_mode()
    def free(self, slot: int) -> None:
        del self._open[slot]
        self._paging.release(slot)
        self.network.release(slot)

    def phase(self, slot: int) -> Phase:
        stream, paging = self._open[slot], self._paging
        segment, script = stream.segment, stream.segment.script
        if segment.parked is not None and script.can_step and not paging.is_waiting(slot):
            paging.wait(slot, stream, has_played=True)
        if paging.is_waiting(slot):
            paging.serve_waiting()
        if paging.is_waiting(slot) or self._awaits_result(segment):
            return Phase.COMPUTING
        if stream.backlog and not script.can_step:
            paging.admit(slot, stream)
            if not (script.can_step or script.unreported) and stream.backlog:
                logger.info("the cache is full, so slot %d ends its segment and goes on in a fresh one", slot)
                segment.is_cut = True
                script.end()
        if not script.can_step:
            return Phase.COMPUTING if script.unreported else Phase.NEEDS_WORDS
        return Phase.STARTING if segment.step < self.network.first_frame_step else Phase.SPEAKING

    def _awaits_result(self, segment: CacheSegment) -> bool:
        if segment.lead_in and segment.step >= 0:
            return bool(segment.lead_in.rows or segment.script.unreported)
        return segment.is_cut and self._is_over(segment, segment.step)

    def _is_over(self, segment: CacheSegment, step: int) -> bool:
        return (
            segment.script.end_step is not None and step >= segment.script.end_step + self.network.tail_steps
        )

    def tick(self, slots: list[int]) -> Callable[[], Tick]:
        launched = self.stages.launch({slot: self._open[slot].segment for slot in slots}, self._unread > 0)
        self._unread += 1
        return lambda: self._read(launched)

    def _read(self, launched: Launched) -> Tick:
        plain, voiced, guessing, wait = launched
        tick, rows, results = Tick(), [], wait()
        self._unread -= 1
        reports = results.reports[: len(plain)].tolist()
        for row, ((slot, segment), report) in enumerate(zip(plain.items(), reports, strict=True)):
            if self._is_current(slot, segment):
                taken = segment.script.take(*report)
                # A prefix's steps have no flags. Otherwise a stream's flags would depend on whether its
                # prefix happened to be cached.
                flags = VOICED_STEP if row < voiced else Flag.AR_STEP if segment.script.step > 0 else Flag(0)
                tick.flags[slot] = self._conclude(slot, segment, self._report(tick, slot, taken, flags))
                if row < voiced:
                    tick.voiced.append(slot)
                    rows.append(row)

        wishes = iter(results.wishes[len(plain) :].tolist())
        for slot, segment in guessing.items():
            assert self.stages.guesser and segment.lead_in
            steps = self.stages.guesser.accept(segment.lead_in, [next(wishes) for _ in segment.lead_in.rows])
            segment.step += len(steps)
            if self._is_current(slot, segment):
                *earlier, last = (self._report(tick, slot, taken, Flag.AR_STEP) for taken in steps)
                tick.earlier_flags[slot], tick.flags[slot] = earlier, self._conclude(slot, segment, last)

        for row in np.flatnonzero(np.isnan(results.pcm[:voiced, 0])).tolist():
            # The cached prefix may be what caused the NaN.
            self.stages.prefix_states.pop(list(plain.values())[row].prefix_key, None)
        kept = slice(voiced) if len(rows) == voiced else rows
        tick.pcm, tick.codes = results.pcm[kept], results.codes[kept]
        return tick

    def _is_current(self, slot: int, segment: CacheSegment) -> bool:
        """The slot may have been freed, and opened again, since the tick was launched."""
        return slot in self._open and self._open[slot].segment is segment

    def _report(self, tick: Tick, slot: int, taken: Taken, flags: Flag) -> Flag:
        if taken.ended:
            start, stop = ((self._open[slot].earlier_frames + step) * FRAME_SECONDS for step in taken.ended)
            tick.words.append((slot, WordTime(start, stop)))
        return flags | Flag.WORD_FINISHED if taken.started else flags

    def _conclude(self, slot: int, segment: CacheSegment, flags: Flag) -> Flag:
        """After a segment's last step, the stream ends or its next segment begins."""
        if segment.script.end_step is None:
            return flags
        # moshi-server keeps time by counting AR_STEP. The next segment starts with steps that have no frame,
        # so as many steps at the end of this one go uncounted.
        if segment.is_cut and self._is_over(segment, segment.script.step + self.network.first_frame_step - 1):
            flags &= ~Flag.AR_STEP
        if not self._is_over(segment, segment.script.step):
            return flags
        if not segment.is_cut:
            return flags | Flag.IS_EOS
        stream = self._open[slot]
        stream.earlier_frames += segment.script.step - self.network.first_frame_step
        with torch.inference_mode():
            self.network.release(slot)
        stream.segment = self._begin_segment(slot, stream.voices, stream.sampling)
        self._paging.renew(slot, stream)
        return flags
