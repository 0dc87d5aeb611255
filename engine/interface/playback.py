"""A listener's playback, as the server must imagine it from the frames that it has made."""


class PlaybackClock:
    """The listener plays each frame after the one before. Once it has run dry, it buffers and starts again.

    The gateway keeps one for each stream, and the worker one for each segment. Times are monotonic seconds.
    """

    __slots__ = ("_buffer", "frame_seconds", "runs_dry_at", "started_at")

    def __init__(self, frame_seconds: float, now: float, buffer: float = 0) -> None:
        """`frame_seconds` is how long a frame lasts at the listener's speed."""
        self.frame_seconds = frame_seconds
        self.started_at: float | None = None  # when the first frame came
        self.runs_dry_at = now
        self._buffer = buffer

    def add_frame(self, now: float) -> float:
        """Returns the seconds that the listener still had in hand. They are negative for a late frame."""
        lead = self.runs_dry_at - now
        if self.started_at is None:
            self.started_at, self.runs_dry_at = now, now + self._buffer
        elif lead < 0:
            self.runs_dry_at = now + self._buffer
        self.runs_dry_at += self.frame_seconds
        return lead

    def due(self, unsent: int) -> float:
        """When the listener needs the first of the latest `unsent` frames, without using up its buffer."""
        return self.runs_dry_at - self._buffer - unsent * self.frame_seconds

    def unbroken_end(self, frames: int) -> float:
        """When the first `frames` would have been played, had the listener never run dry."""
        assert self.started_at is not None
        return self.started_at + frames * self.frame_seconds
