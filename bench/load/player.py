"""A listener's playback, worked out from when audio arrives."""

from dataclasses import dataclass


@dataclass(slots=True)
class Player:
    """It starts `buffer` seconds after the first audio, and waits as long again each time it runs dry."""

    buffer: float
    first_audio_at: float | None = None
    ends_at: float = 0.0  # unless more audio comes
    underruns: int = 0
    stalled: float = 0.0
    least_margin: float | None = None  # the least audio that was in hand when more came

    @property
    def starts_at(self) -> float:
        assert self.first_audio_at is not None
        return self.first_audio_at + self.buffer

    @property
    def played(self) -> float:
        return 0 if self.first_audio_at is None else self.ends_at - self.starts_at - self.stalled

    def feed(self, now: float, seconds: float) -> None:
        if self.first_audio_at is None:
            self.first_audio_at, self.ends_at = now, now + self.buffer
        else:
            margin = self.ends_at - now
            if self.least_margin is None or margin < self.least_margin:
                self.least_margin = margin
            if margin < 0:
                self._stall_until(now + self.buffer)
        self.ends_at += seconds

    def stop(self, now: float, expecting_more: bool) -> None:
        if expecting_more and now > self.ends_at:
            self._stall_until(now)
        self.ends_at = min(self.ends_at, now)

    def _stall_until(self, time: float) -> None:
        self.underruns += 1
        self.stalled += time - self.ends_at
        self.ends_at = time
