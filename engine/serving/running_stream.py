"""The worker's one record of a stream."""

from dataclasses import dataclass

from ..interface.playback import PlaybackClock


@dataclass(slots=True, eq=False)
class RunningStream:
    """It is made anew for each segment, and outlives its slot until the next one or the stream's end."""

    slot: int
    clock: PlaybackClock  # Until the first frame, it runs dry at the time when the slot was opened.
    speed: float  # at which its listener uses up the model's audio
    is_background: bool
    voices: object  # While this is kept, the model can open the same voices again.
    is_held: bool = False
    id: int = 0  # by which the gateway knows it
    entries: int = 0  # that it has been given
    starved_at: int | None = None  # `entries` when the gateway was last told that it needs more
