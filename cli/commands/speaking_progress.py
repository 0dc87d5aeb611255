"""Shows how much of a text has been spoken, and estimates the rest."""

from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress

LINE_SECONDS = 10  # between lines, where a bar cannot be redrawn
FEWEST_WORDS = 20  # for an estimate


class SpeakingProgress:
    def __init__(self, words: int) -> None:
        """`close` must follow."""
        self._total, self._words = words, 0
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)
        self._bar = Progress(BarColumn(), "{task.description}", console=self._console, transient=True)
        self._task = self._bar.add_task("", total=words)
        self._started_at = self._next_line_at = 0.0

    def on_word(self, audio_seconds: float) -> None:
        now = monotonic()
        if not self._words:  # Not sooner, since loading takes time and may show bars of its own.
            self._started_at, self._next_line_at = now, now + LINE_SECONDS
        self._words += 1
        share = min(self._words / self._total, 1)
        text = f"Spoke {share:.0%}: {_clock(audio_seconds)}"
        if self._words >= FEWEST_WORDS:
            left = (now - self._started_at) * (1 / share - 1)
            text += f" of about {_clock(audio_seconds / share)}, with about {_clock(left)} of work left"
        if self._console.is_interactive:
            self._bar.start()
            self._bar.update(self._task, completed=self._words, description=text)
        elif now >= self._next_line_at:
            self._console.print(text)
            self._next_line_at = now + LINE_SECONDS

    def finish(self, audio_seconds: float) -> None:
        self._console.print(f"Spoke 100%: {_clock(audio_seconds)}")

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
