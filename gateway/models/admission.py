"""The terms on which a stream comes by a slot."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Admission:
    """A stream's first word waits for a slot, within these bounds."""

    reserve: bool = False  # Set a slot aside at once, or refuse.
    background: bool = False  # It takes a slot but no capacity, and queues behind live streams.
    may_be_a_job: bool = False  # It is live on a guess, so it shares the slots of background streams.
    max_wait: float | None = None
    max_ahead: int | None = None  # in the queue
    # Its client may interrupt by no longer reading. It then gives its slot up, where others pause in theirs.
    leaves_when_unread: bool = False
