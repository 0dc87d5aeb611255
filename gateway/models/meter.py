"""Measures one stream, for the metrics and for its line in the log."""

import logging
import secrets
from collections.abc import Mapping
from time import monotonic

from ...common.errors import RequestError
from ...common.logs import fields
from .metrics import REFUSALS, ModelMetrics

logger = logging.getLogger(__name__)

FRAMES_PER_SAMPLE = 12  # Observing the lead at every frame would slow the gateway.
MAX_LOGGED_CHARACTERS = 2000
# Other errors may quote what the client sent.
SAFE_TO_LOG = ("overloaded", "engine_failed", "limit", "unauthorized")


class Meter:
    def __init__(
        self,
        metrics: ModelMetrics,
        live: bool,
        log_text: bool,
        origin: Mapping[str, object],
        frame_seconds: float,
    ) -> None:
        self._frame_seconds = frame_seconds
        self.id = secrets.token_hex(6)  # It is unique across servers.
        self._metrics, self._live, self._origin = metrics, live, origin
        self._text = "" if log_text else None
        self._opened_at = monotonic()
        self._first_text_at: float | None = None
        self._first_audio: float | None = None
        self._excused_frame = 0
        self._characters = self._underruns = 0
        self._ending: str | RequestError | None = None

    def on_input(self) -> None:
        self._first_text_at = self._first_text_at or monotonic()

    def on_text(self, text: str) -> None:
        if self._first_text_at is None and text.strip():
            self.on_input()
        self._characters += len(text)
        if self._text is not None:
            self._text += text[: MAX_LOGGED_CHARACTERS - len(self._text)]

    def on_lead(self, lead: float, frame: int, has_backlog: bool) -> None:
        """For each frame that is late by the playback clock, and for a sample that starts with the first.

        With a backlog, a late frame is the client's own doing.
        """
        if not frame:
            self._first_audio = monotonic() - (self._first_text_at or self._opened_at)
            if self._live:
                self._metrics.first_audio.observe(self._first_audio)
        elif self._live and lead >= 0:
            self._metrics.lead.observe(lead)
        elif self._live and frame != self._excused_frame and not has_backlog:
            self._underruns += 1
            self._metrics.underruns.inc()
            self._metrics.lead.observe(0)

    def excuse(self, frame: int) -> None:
        """It waits for the client's text, so it is not the server's fault if it comes late."""
        self._excused_frame = frame

    def ended_by(self, cause: str | RequestError) -> None:
        """An error outranks a plain end that came before it."""
        if self._ending is None or (isinstance(cause, RequestError) and isinstance(self._ending, str)):
            self._ending = cause if isinstance(cause, str) else cause.with_traceback(None)

    def close(self, frames: int) -> None:
        ending, seconds = self._ending or "disconnect", frames * self._frame_seconds
        error = ending if isinstance(ending, RequestError) else None
        reason = error.code if error else str(ending)
        self._metrics.observe_end(reason, frames, seconds)
        logger.log(
            logging.WARNING if error else logging.INFO,
            "stream ended",
            extra=fields(
                stream=self.id,
                model=self._metrics.name,
                **self._origin,
                reason=reason,
                error=error and _loggable(error, self._text is not None),
                characters=self._characters,
                audio_s=round(seconds, 2),
                first_audio_ms=self._first_audio and round(1000 * self._first_audio),
                underruns=self._underruns,
                duration_s=round(monotonic() - self._opened_at, 2),
                text=self._text,
            ),
        )


def note_refusal(error: RequestError, log_text: bool, **origin: object) -> None:
    """For each error that a client is sent. A failure of the engine is no refusal."""
    if error.code != "engine_failed":
        REFUSALS.labels(error.code).inc()
        logger.info("refused", extra=fields(**origin, code=error.code, error=_loggable(error, log_text)))


def _loggable(error: RequestError, log_text: bool) -> str | None:
    return str(error) if log_text or error.code in SAFE_TO_LOG else None
