"""Finds a word's time in converted audio, whose clock runs apart from the model's."""

# Where the current segment starts, in seconds: on the model's clock, and on that of the output.
Anchor = tuple[float, float]


class OutputClock:
    """A change of speed stretches each segment, and Opus and MP3 add silence between segments."""

    def __init__(self, speed: float) -> None:
        self.anchor: Anchor = (0.0, 0.0)  # as of the latest batch that was sent
        self._speed, self._latest = speed, 0.0

    def time(self, model_seconds: float) -> float:
        """Ask in order: the result never goes back."""
        on_model, on_output = self.anchor
        if (seconds := on_output + (model_seconds - on_model) / self._speed) > self._latest:
            self._latest = round(seconds, 3)
        return self._latest
