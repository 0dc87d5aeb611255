"""Promises of cache pages. A slot claims the most that its text may need, so it never lacks a page."""

from .paged_cache import AttentionShape

FIRST_STEPS = 128  # A slot whose text is still open claims at least this many steps.
HEADROOM_STEPS = 64  # Each open text is left this much room to grow: about a sentence.


class Claims:
    """Counts the pages of one lane, since all lanes of a slot grow together."""

    def __init__(self, pages: int, shape: AttentionShape) -> None:
        self._pages_for = shape.pages_for
        self._ring = shape.pages_for(shape.context)
        self._unclaimed = pages
        self._headroom = 0
        self._of_slot: dict[int, tuple[int, int]] = {}  # its pages, and its part of the headroom

    def __contains__(self, slot: int) -> bool:
        return slot in self._of_slot

    @property
    def room(self) -> int:
        """How many more slots could each claim half a ring, as a turn of 25 words does, and have headroom."""
        each = min(
            self._ring, max(self._ring // 2, self._pages_for(FIRST_STEPS)) + self._pages_for(HEADROOM_STEPS)
        )
        return max(0, self._unclaimed - self._headroom) // each

    def grow(self, slot: int, steps: int, sparing: float) -> bool:
        """Raises the slot's claim to cover `steps`, and returns whether it could.

        `sparing` is the share of the other slots' headroom that must stay free.
        """
        held, headroom = self._of_slot.get(slot, (0, 0))
        if (more := self._pages_for(steps) - held) <= 0:
            return True
        if more + sparing * (self._headroom - headroom) > self._unclaimed:
            return False
        self._set(slot, held + more, may_grow=True)
        return True

    def shrink(self, slot: int, steps: int, may_grow: bool) -> None:
        self._set(slot, min(self._pages_for(steps), self._of_slot[slot][0]), may_grow)

    def release(self, slot: int) -> None:
        held, headroom = self._of_slot.pop(slot, (0, 0))
        self._unclaimed += held
        self._headroom -= headroom

    def _set(self, slot: int, pages: int, may_grow: bool) -> None:
        self.release(slot)
        headroom = min(self._pages_for(HEADROOM_STEPS), self._ring - pages) * may_grow
        self._of_slot[slot] = pages, headroom
        self._unclaimed -= pages
        self._headroom += headroom
