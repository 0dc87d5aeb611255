"""One line for each record, as text or as JSON. Child processes take the settings from their environment."""

import json
import logging
import os
import queue
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

FORMAT_VARIABLE, LEVEL_VARIABLE = "VOXTICK_LOG_FORMAT", "VOXTICK_LOG_LEVEL"
MAX_UNWRITTEN_LINES = 10_000
EXIT_SECONDS = 1


def fields(**values: object) -> dict[str, Any]:
    """For a record's `extra`."""
    return {"fields": {name: value for name, value in values.items() if value is not None}}


class _Lines(logging.Handler):
    """A thread writes them, so that a pipe that nobody reads costs lines and never stops the audio."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._lines: queue.SimpleQueue[str | threading.Event] = queue.SimpleQueue()
        threading.Thread(target=self._write, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message, values = self.format(record), getattr(record, "fields", {})
        if self._as_json:
            line = json.dumps({"time": time, "level": record.levelname.lower(), "message": message} | values)
        else:
            pairs = [f"{name}={json.dumps(value)}" for name, value in values.items()]
            line = " ".join([time, message, *pairs]) if values else message
        if self._lines.qsize() < MAX_UNWRITTEN_LINES:
            self._lines.put(line)

    def flush(self) -> None:
        if self._lines.qsize() < MAX_UNWRITTEN_LINES:
            self._lines.put(written := threading.Event())
            written.wait(EXIT_SECONDS)

    def _write(self) -> None:
        while True:
            if isinstance(line := self._lines.get(), threading.Event):
                line.set()
                continue
            # Not through `sys.stderr`, whose lock a blocked thread would still hold at exit.
            data = f"{line}\n".encode(errors="backslashreplace")
            with suppress(OSError):
                while data:
                    data = data[os.write(sys.stderr.fileno(), data) :]


def configure(format: str | None = None, level: str | None = None) -> None:
    """`level` is for voxtick's own records. At lower levels, libraries would log keys and users' text."""
    format = os.environ[FORMAT_VARIABLE] = format or os.environ.get(FORMAT_VARIABLE, "text")
    level = os.environ[LEVEL_VARIABLE] = level or os.environ.get(LEVEL_VARIABLE, "info")
    number = logging.getLevelNamesMapping().get(level.upper(), logging.INFO)
    logging.basicConfig(
        format="%(message)s",
        level=max(number, logging.WARNING),
        handlers=[_Lines(format == "json")],
        force=True,
    )
    logging.getLogger("voxtick").setLevel(number)
    logging.captureWarnings(True)


def flush() -> None:
    for handler in logging.getLogger().handlers:
        handler.flush()
