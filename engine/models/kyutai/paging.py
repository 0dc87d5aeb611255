"""Shares the cache among streams. A line of text reaches the model only once its pages are claimed.

As the cache fills, new streams wait first. Next, a playing stream is refused a further sentence, and at last
a further word. It then ends its segment and goes on in a fresh one, which fits in the pages that it has.
"""

from collections import OrderedDict

import torch

from ...runtime.claims import FIRST_STEPS, HEADROOM_STEPS, Claims
from .device.network import KyutaiNetwork
from .host.script import WordScript
from .host.stream import CacheSegment, SlotText

# The share of the other streams' headroom that each kind of claim must leave.
NEW_STREAM, NEW_SENTENCE, GOING_ON = 1, 0.5, 0


def most_steps(network: KyutaiNetwork, script: WordScript) -> int:
    # One step more, since the last may be followed by another before it is read.
    return script.latest_end + network.tail_steps + 1


class Paging:
    def __init__(self, network: KyutaiNetwork) -> None:
        self._network = network
        self._claims = Claims(network.cache.pages_per_lane, network.cache.shape)
        self._waiting: OrderedDict[int, tuple[SlotText, float]] = OrderedDict()  # with the share to leave

    @property
    def room(self) -> int:
        return self._claims.room - len(self._waiting)

    @property
    def is_short(self) -> bool:
        """A stream waits for pages, or one more would have to."""
        return bool(self._waiting) or not (self._network.cache.holds_every_ring or self._claims.room)

    def is_waiting(self, slot: int) -> bool:
        return slot in self._waiting

    def wait(self, slot: int, stream: SlotText, has_played: bool = False) -> None:
        """Queues the stream for pages.

        It claims none until its phase is next asked for, so that the claim covers the text that came with it.
        """
        self._claims.release(slot)
        self._waiting[slot] = stream, GOING_ON if has_played else NEW_STREAM
        self._waiting.move_to_end(slot, last=not has_played)

    def serve_waiting(self) -> None:
        while self._waiting:
            slot, (stream, sparing) = next(iter(self._waiting.items()))
            segment, may_grow = stream.segment, not stream.segment.script.text_ended
            steps = max(self._most_steps(segment), (segment.prefix_steps + FIRST_STEPS) * may_grow)
            if not self._claims.grow(slot, steps, sparing):
                return
            self._claims.shrink(slot, steps, may_grow)
            del self._waiting[slot]
            self._restore(slot, segment)

    def admit(self, slot: int, stream: SlotText) -> None:
        """Give the script as much of the backlog as there are pages for, and then the text's end."""
        segment, has_claim = stream.segment, slot in self._claims
        if segment.script.text_ended:
            return
        while stream.backlog:
            if has_claim and not self._claim_line(slot, stream):
                return
            stream.release_line()
        if stream.text_ended:
            segment.script.end()
            if has_claim:
                self._claims.shrink(slot, self._most_steps(segment), may_grow=False)

    def renew(self, slot: int, stream: SlotText) -> None:
        """Starts a stream's next segment, within the pages that the last one had."""
        self._claims.shrink(slot, stream.segment.prefix_steps + FIRST_STEPS, may_grow=True)
        self.admit(slot, stream)
        if not stream.segment.has_lines:
            stream.split_pause(HEADROOM_STEPS)
            self.admit(slot, stream)
        if stream.segment.has_lines:
            self._restore(slot, stream.segment)
        else:  # Even its next word does not fit in those pages.
            self.wait(slot, stream, has_played=True)
            self.admit(slot, stream)

    @torch.inference_mode()
    def park(self, slot: int, segment: CacheSegment) -> bool:
        if slot not in self._claims:
            return False
        segment.parked = self._network.cache.save(slot).cpu()
        self._network.cache.release(slot)
        self._claims.release(slot)
        return True

    def release(self, slot: int) -> None:
        self._waiting.pop(slot, None)
        self._claims.release(slot)

    def _claim_line(self, slot: int, stream: SlotText) -> bool:
        steps = self._most_steps(stream.segment) + self._network.pacing.most_steps(stream.next_line)
        if stream.backlog[0].starts_sentence:
            return self._claims.grow(slot, steps + HEADROOM_STEPS, NEW_SENTENCE)
        return self._claims.grow(slot, steps, GOING_ON)

    def _most_steps(self, segment: CacheSegment) -> int:
        return segment.prefix_steps + most_steps(self._network, segment.script)

    @torch.inference_mode()
    def _restore(self, slot: int, segment: CacheSegment) -> None:
        if segment.prefix_state:
            self._network.restore(slot, segment.prefix_state)
        if segment.parked is not None and segment.parked.numel():
            self._network.cache.restore(slot, segment.parked.to(self._network.cache.pool.device))
        segment.prefix_state = segment.parked = None
