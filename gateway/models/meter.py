"""Measures one stream, for the metrics and for its line in the log."""

import asyncio
import logging
import secrets

from ..engine.logs import fields
from ..engine.slots import FRAME_SECONDS
from ..voices.errors import RequestError
from .metrics import REFUSALS, ModelMetrics
from .stream import Stream

logger = logging.getLogger(__name__)

BUFFER_SECONDS = FRAME_SECONDS  # that a listener is assumed to wait before playing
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
        origin: dict[str, object],
        frame_seconds: float = FRAME_SECONDS,
    ) -> None:
        self._frame_seconds = frame_seconds
        self.id = secrets.token_hex(6)  # It is unique across servers.
        self._metrics, self._live, self._origin = metrics, live, origin
        self._text = "" if log_text else None
        self._clock = asyncio.get_running_loop().time
        self._opened_at = self._clock()
        self._first_text_at: float | None = None
        self._first_audio: float | None = None
        self._runs_dry_at = 0.0
        self._gap_is_excused = True
        self._characters = self._frames = self._underruns = 0
        self._ending: str | RequestError | None = None
        ModelMetrics.opened += 1

    def on_input(self) -> None:
        self._first_text_at = self._first_text_at or self._clock()

    def on_text(self, text: str) -> None:
        if text.strip():
            self.on_input()
        self._characters += len(text)
        if self._text is not None:
            self._text += text[: MAX_LOGGED_CHARACTERS - len(self._text)]

    def on_frame(self, now: float, stream: Stream) -> None:
        self._frames += 1
        if self._frames == 1:
            self._first_audio = now - (self._first_text_at or self._opened_at)
            if self._live:
                self._metrics.first_audio.observe(self._first_audio)
        if now > self._runs_dry_at:
            if self._live and not (self._gap_is_excused or stream.has_backlog):
                self._underruns += 1
                self._metrics.underruns.inc()
                self._metrics.lead.observe(0)
            self._runs_dry_at = now + BUFFER_SECONDS
        elif self._live and self._frames % FRAMES_PER_SAMPLE == 0:
            self._metrics.lead.observe(self._runs_dry_at - now)
        self._runs_dry_at += self._frame_seconds
        self._gap_is_excused = False

    def excuse_gap(self) -> None:
        """The next frame waits for the client's text, so it is not the server's fault if it comes late."""
        self._gap_is_excused = True

    def ended_by(self, cause: str | RequestError) -> None:
        """An error outranks a plain end that came before it."""
        if self._ending is None or (isinstance(cause, RequestError) and isinstance(self._ending, str)):
            self._ending = cause

    def close(self) -> None:
        ending, seconds = self._ending or "disconnect", self._frames * self._frame_seconds
        error = ending if isinstance(ending, RequestError) else None
        reason = error.code if error else str(ending)
        self._metrics.observe_end(reason, self._frames, seconds)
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
                duration_s=round(self._clock() - self._opened_at, 2),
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
