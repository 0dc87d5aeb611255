"""Chooses the streams that give up their slots between two phrases, when slots are short."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...engine.interface.capacity import BUSY_SHARE
from ..streams.caller import Caller
from .open_stream import OpenStream

# A stream with this much audio in hand can spare its slot. It needs it back at the second figure.
FAR_AHEAD_SECONDS, NEEDS_SLOT_SECONDS = 8.0, 4.0
# On a busy server, slots come free by themselves. So only after this long is one taken from a stream that
# cannot spare it.
PATIENCE_SECONDS = 2.0
WANTS_PER_CHOICE = 16


class Want(NamedTuple):
    """A need of a slot. With no caller, it is the slot that is kept free for whoever comes next."""

    caller: Caller | None
    is_new: bool = True  # Otherwise its stream has given way, and is counted among those that have started.
    is_live: bool = True
    rank: int | None = None  # in the queue, once its patience has run out


def choose_leavers(
    wants: Sequence[Want], started: Collection[OpenStream], has_free_slot: bool, now: float
) -> list[OpenStream]:
    """At most one for each want that no stream is leaving for already.

    `started` are the streams in slots, and those that have given way and have more to say.
    """
    running = [stream for stream in started if stream.worker]
    leaving = sum(stream.gives_way and not stream.is_held for stream in running)
    streams_of = Counter(stream.caller for stream in started)
    slots_of = Counter(stream.caller for stream in running if not stream.gives_way)
    live_slots = sum(not stream.admission.background for stream in running)
    live_load = sum(stream.speed for stream in started if not stream.admission.background)
    live_load += sum(want.is_new and want.is_live for want in wants[:leaving])
    leads = {stream: stream.lead(now) for stream in running if stream.can_give_way and not stream.gives_way}
    able = sorted(leads, key=lambda stream: (streams_of[stream.caller], leads[stream]), reverse=True)

    def can_spare(stream: OpenStream, want: Want) -> bool:
        if leads[stream] < FAR_AHEAD_SECONDS:
            return False
        if want.caller is None:
            # A cut changes the audio, and a client that gives a seed expects the same audio again.
            if streams_of[stream.caller] == 1 or stream.stream.segments.has_seed:
                return False
        elif (
            stream.caller is not want.caller
            and streams_of[stream.caller] < streams_of[want.caller] + want.is_new
        ):
            return False
        # The lead lasts only if the engine is quick enough for all the streams that then take turns.
        adds_load = want.is_new and want.is_live and not stream.admission.background
        return not adds_load or live_load + 1 <= BUSY_SHARE * live_slots * stream.pace

    chosen: list[OpenStream] = []
    for want in wants[leaving : leaving + WANTS_PER_CHOICE]:
        # A live stream that waits beside a free slot lacks capacity, and a background stream has none.
        useful = [each for each in able if not (want.is_live and has_free_slot and each.admission.background)]
        leaver = next((stream for stream in useful if can_spare(stream, want)), None)
        if leaver is None and want.rank is not None and useful:
            richest = max(useful, key=lambda stream: slots_of[stream.caller])
            leaver = richest if slots_of[richest.caller] >= want.rank + 2 else None
        if leaver:
            able.remove(leaver)
            slots_of[leaver.caller] -= 1
            live_load += want.is_new and want.is_live
            chosen.append(leaver)
    return chosen
