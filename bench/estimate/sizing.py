"""Prices a trace on a card, and counts the streams that its time and its memory allow."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cache, partial
from statistics import mean
from typing import Any

from ...common.errors import SetupError
from ...engine.interface.capacity import BUSY_SHARE
from ...engine.interface.config import Config
from ...engine.interface.slots import FRAME_SECONDS
from ...engine.interface.text_tokens import PAD
from ...engine.models.kyutai.device.network import KyutaiNetwork, with_spare_rows
from ...engine.models.kyutai.host.script import WordScript
from ...engine.models.kyutai.paging import NEW_STREAM, most_steps
from ...engine.runtime.claims import FIRST_STEPS, Claims
from ...engine.runtime.graphs import bucket_widths
from ...engine.runtime.memory import DEFAULT_MAX_ROWS, plan_memory
from ...engine.serving.contexts import STEPS_AROUND_TEXT, STEPS_PER_WORD
from ..operations import Trace, trace_tick
from .cards import Card

WORD = (PAD + 1,) * 2


def milliseconds(trace: Trace, context: int, card: Card) -> float:
    """Each launch has a fixed cost, and then waits for its bytes or its products, whichever is slower."""
    seconds = 0.0
    for each in trace.launches:
        moving = (
            (each.bytes + each.cache_bytes * min(context, each.longest_context)) / card.gb_per_second / 1e9
        )
        multiplying = each.flops / (card.tflops_float32 if each.in_float32 else card.tflops_16_bit) / 1e12
        seconds += card.launch_microseconds / 1e6 + max(moving, multiplying)
    return 1000 * seconds


class Sizing:
    """For turns of so many words, whose text is still open. A cloned voice's prefix is not counted."""

    def __init__(self, network: KyutaiNetwork, config: Config, words: int) -> None:
        self._network, self._config, self._words = network, config, words
        self._trace = cache(partial(trace_tick, network))
        self.longest_context = longest = network.cache.shape.context
        frames = range(STEPS_PER_WORD * words)
        self.mean_context = round(mean(min(network.first_frame_step + frame, longest) for frame in frames))
        self.final_context = min(STEPS_AROUND_TEXT + len(frames), longest)
        script = WordScript(network.pacing)
        for _ in range(words):
            script.add(WORD)
        self._claimed_steps = min(longest, max(FIRST_STEPS, most_steps(network, script)))

    def ticks(self, card: Card, widths: Iterable[int], contexts: Iterable[int]) -> list[dict[str, Any]]:
        return [
            {
                "rows": rows,
                "context": context,
                "launches": len(self._trace(rows).launches),
                "ms": round(milliseconds(self._trace(rows), context, card), 2),
            }
            for context in dict.fromkeys(contexts)
            for rows in widths
        ]

    def streams_by_compute(self, card: Card, context: int) -> int:
        """Each stream needs a row of one tick in every frame. The backbone's spare rows pay for starts."""

        def tick_ms(rows: int) -> float:
            return milliseconds(self._trace(rows, with_spare_rows(rows)), context, card)

        budget, widths = 1000 * BUSY_SHARE * FRAME_SECONDS, bucket_widths(DEFAULT_MAX_ROWS)
        if (widest := tick_ms(widths[-1])) <= budget:
            return int(widths[-1] * budget / widest)
        fitting = bisect_left(widths, True, key=lambda rows: tick_ms(rows) > budget)
        return widths[fitting - 1] if fitting else 0

    def streams_by_memory(self, card: Card) -> int:
        """How many streams fit on the card, by the same rules that the engine shares its memory by."""
        network, shape = self._network, self._network.cache.shape
        free = int(card.memory_gib * 2**30) - self._trace(1).weight_bytes
        try:
            plan = plan_memory(None, self._config, network.needs, free)
        except SetupError:
            return 0
        claims = Claims(plan.cache_bytes * shape.pages_for(shape.context) // network.needs.ring, shape)
        refused = (
            slot for slot in range(plan.slots) if not claims.grow(slot, self._claimed_steps, NEW_STREAM)
        )
        return next(refused, plan.slots)

    def assumptions(self, card: Card) -> dict[str, Any]:
        return {
            "card": card.name,
            **{key: value for key, value in card._asdict().items() if key != "name"},
            "codebooks": self._network.codebooks,
            "codec_dtype": str(self._network.codec_type).removeprefix("torch."),
            "weights_gib": round(self._trace(1).weight_bytes / 2**30, 2),
            "words_per_turn": self._words,
            "mean_context_steps": self.mean_context,
            "claimed_steps": self._claimed_steps,
            "max_rows": DEFAULT_MAX_ROWS,
            "busy_share": BUSY_SHARE,
            # Admission counts a stream for the context that it may reach, which is more than the mean.
            "admitted_by_compute_if_texts_have_ended": self.streams_by_compute(card, self.final_context),
            "admitted_by_compute_if_all_stay_open": self.streams_by_compute(card, self.longest_context),
        }
