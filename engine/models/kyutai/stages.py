"""Runs the network's three stages: for the segments of a tick, or on the scratch slot to time them."""

import time
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import NamedTuple

import torch
from cachetools import LRUCache

from ...kernels.suite import Kernels
from ...runtime.graphs import Capture, Stage, bucket_widths
from ...runtime.placement import Placement
from ...runtime.warm_up import eagerly, lengths_to_record, step_down
from .device.network import KyutaiNetwork, Results
from .host.lead_in import Guesser, LeadIn
from .host.script import WordScript
from .host.stream import CacheSegment

PREFIX_STATES_KEPT = 16  # on the device
WIDEST_TIMED_ON_CPU = 16  # Past this, each further row of a pass costs about the same.


class Launched(NamedTuple):
    plain: dict[int, CacheSegment]  # by slot, in the order of their rows
    voiced: int  # how many of the first rows get a frame
    guessing: dict[int, CacheSegment]  # Their rows come last.
    results: Callable[[], Results]


class Stages:
    def __init__(self, network: KyutaiNetwork, place: Placement) -> None:
        self._network, self._place = network, place
        self.guesser: Guesser | None = None  # Without one, streams start step by step.
        self.prefix_states: LRUCache[Hashable, list[torch.Tensor]] = LRUCache(PREFIX_STATES_KEPT)
        # How many starts took each number of passes through the backbone, up to their first frame.
        self.start_passes: Counter[int] = Counter()
        # The depth model has only the semantic codebook to choose until the acoustic ones begin.
        self._codebooks_due = [
            max((index + 1 for index, first in enumerate(network.first_steps) if first <= step), default=0)
            for step in range(network.first_frame_step + 1)
        ]
        slots, rows = network.plan.slots, network.plan.rows
        self._all = self._text, self._depth, self._codec = [
            Stage(network.text_stage, slots, network.text_rows, place.device),
            Stage(network.depth_stage, slots, rows, place.device),
            Stage(network.codec_stage, slots, rows, place.device),
        ]

    @property
    def uses_graphs(self) -> bool:
        return self._text.replaying

    def warm_up(self, compare_with_plain: Callable[[], None], capture: Capture | None) -> None:
        step_down(self._prepare, compare_with_plain, self._place.tuning, self._all, capture)
        self.prefix_states.clear()
        self.start_passes.clear()

    @torch.inference_mode()
    def _prepare(self, capture: Capture | None) -> None:
        network, kernels = self._network, self._place.kernels
        network.fix_shapes(capture is not None)
        self._text.warm_up(lengths_to_record(network.cache.buckets, kernels), capture)
        self._depth.warm_up(sorted(set(self._codebooks_due) - {0}), capture)
        self._codec.warm_up(lengths_to_record(network.codec.buckets, kernels), capture)

    def eagerly(self, kernels: Kernels) -> AbstractContextManager[None]:
        return eagerly(self._place.tuning, kernels, self._all)

    def start_guessing(self) -> None:
        rows = self._network.text_rows
        widest = WIDEST_TIMED_ON_CPU if self._place.device.type == "cpu" else rows
        widths = [width for width in bucket_widths(rows) if width <= widest]
        self.guesser = Guesser(self._time_pass, widths, rows - self._network.plan.rows)

    def lead_in(self, script: WordScript, prefix_steps: int) -> LeadIn | None:
        """Plans to guess the steps that come before the stream hears any audio of its own."""
        network = self._network
        # In a ring that has wrapped, a later step would overwrite keys that an earlier one needs.
        before_wrap = network.cache.shape.context - prefix_steps
        steps = min(min(network.first_steps) + 1, network.first_frame_step, before_wrap)
        return self.guesser.begin(script, steps) if self.guesser and steps > 1 else None

    def time_tick(self, rows: int) -> float:
        return self._time(rows, {self._text: 1, self._depth: self._network.codebooks, self._codec: 1})

    def _time_pass(self, rows: int) -> float:
        return self._time(rows, {self._text: 1})

    @torch.inference_mode()
    def _time(self, rows: int, sizes: dict[Stage, int]) -> float:
        began = time.perf_counter()
        self._network.leads.receive(0, [])
        for stage, size in sizes.items():
            stage.run([self._network.plan.slots] * rows, size)
        self._network.results(rows)()
        return time.perf_counter() - began

    @torch.inference_mode()
    def launch(self, segments: dict[int, CacheSegment], is_overlapped: bool) -> Launched:
        """Queue each stage for the slots that need it. Nothing here waits for the device."""
        network, first_frame = self._network, self._network.first_frame_step
        # Those that get a frame come first, so that each has the same row in every stage.
        voiced = {slot: each for slot, each in segments.items() if each.step >= first_frame}
        leads = self._plan_leads(segments, misses_tick=bool(voiced) and is_overlapped)
        plain = voiced | {slot: each for slot, each in segments.items() if slot not in leads}
        steps = {slot: each.prefix_steps + each.step + 1 for slot, each in segments.items()}
        runs = [(steps[slot] - 1, [row.text_before for row in lead.rows]) for slot, lead in leads.items()]
        network.leads.receive(len(plain), runs)
        steps |= {slot: steps[slot] + len(lead.rows) - 1 for slot, lead in leads.items()}
        if plain:
            network.feeder.receive([each.script.offer() for each in plain.values()])
        rows = [*plain, *(slot for slot, lead in leads.items() for _ in lead.rows)]
        self._text.run(rows, network.cache.reserve(steps))
        self._choose_audio({slot: each.step for slot, each in plain.items()})

        # The frames that each slot will have decoded. A prefix's come last, and are not given out.
        priming = {slot: each for slot, each in plain.items() if each.step < 0}
        if frames := {slot: steps[slot] - first_frame for slot in voiced} | {
            slot: steps[slot] for slot in priming
        }:
            self._codec.run(list(frames), network.codec.reserve(frames))

        results = network.results(len(rows))
        for segment in segments.values():
            if 0 <= segment.step <= first_frame:
                segment.passes += 1
        for segment in plain.values():
            if segment.step == first_frame:
                self.start_passes[segment.passes] += 1
            segment.step += 1
        for slot, segment in priming.items():
            if segment.step == 0:
                self.prefix_states[segment.prefix_key] = network.save(slot)
        return Launched(plain, len(voiced), {slot: segments[slot] for slot in leads}, results)

    def _plan_leads(self, segments: dict[int, CacheSegment], misses_tick: bool) -> dict[int, LeadIn]:
        """Returns the lead-ins that guess in this tick. The others are handed to the device's feeder."""
        leads = {slot: each.lead_in for slot, each in segments.items() if each.lead_in and each.step >= 0}
        if not (leads and self.guesser):
            return {}
        self.guesser.plan(list(leads.values()), len(segments) - len(leads), misses_tick)
        done = {slot: leads.pop(slot).texts for slot, lead in list(leads.items()) if not lead.rows}
        for slot in done:
            segments[slot].lead_in = None
        if done := {slot: texts for slot, texts in done.items() if texts}:
            steps = [segments[slot].prefix_steps + segments[slot].step for slot in done]
            self._network.hand_over(list(done), steps, list(done.values()))
            for slot in done:
                self._network.feeder.assign(slot, segments[slot].script)
            # The last guessed step may be the first with audio, which had to wait for its text to be certain.
            self._choose_audio({slot: segments[slot].step - 1 for slot in done})
        return leads

    def _choose_audio(self, step_of_slot: dict[int, int]) -> None:
        due = {
            slot: self._codebooks_due[min(step, self._network.first_frame_step)]
            for slot, step in step_of_slot.items()
            if step >= 0
        }
        if sounding := [slot for slot, codebooks in due.items() if codebooks]:
            self._depth.run(sounding, max(due.values()))
