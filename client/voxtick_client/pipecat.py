"""voxtick as a Pipecat service."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

from pipecat.frames.frames import CancelFrame, EndFrame, Frame, TTSAudioRawFrame, TTSStoppedFrame
from pipecat.processors.frame_processor import FrameProcessorSetup
from pipecat.services.settings import TTSSettings
from pipecat.services.tts_service import TextAggregationMode, TTSService
from pipecat.transcriptions.language import Language

from .client import AsyncClient
from .context import AsyncContext
from .ledger import IS_EOS
from .types import DEFAULT_URL, Audio, Options, SpeechOptions, Status, VoxtickError, Word

KEEPALIVE_SECONDS = 0.5
RECOVERY_SECONDS = 1.0


class VoxtickTTSService(TTSService):
    """Streams each turn's tokens as they come. Other keyword arguments go to Pipecat's `TTSService`."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        voice: str | None = None,
        language: Language | str | None = None,
        options: SpeechOptions | None = None,
        connect_timeout: float = 10.0,
        **kwargs: Any,
    ) -> None:
        self._options = options = options or {}
        settings = TTSSettings(
            model=options.get("model"),
            voice=voice or options.get("voice"),
            language=language or options.get("language"),
        )
        if given := kwargs.pop("settings", None):
            settings.apply_update(given)
        kwargs.setdefault("text_aggregation_mode", TextAggregationMode.TOKEN)
        super().__init__(
            push_text_frames=False,  # Words are pushed one by one, at the time when they are heard.
            push_start_frame=True,
            push_stop_frames=True,
            append_trailing_space=True,
            settings=settings,
            **kwargs,
        )
        self._client = AsyncClient(url, api_key=api_key, connect_timeout=connect_timeout)
        self._turns: dict[str, tuple[asyncio.Queue[str | None], asyncio.Task[Any]]] = {}  # None ends a turn.
        self._watch: asyncio.Task[Any] | None = None
        self._is_away = asyncio.Event()

    def can_generate_metrics(self) -> bool:
        return True

    async def setup(self, setup: FrameProcessorSetup) -> None:
        await super().setup(setup)
        self._watch = self.create_task(self._watch_server())

    async def stop(self, frame: EndFrame) -> None:
        await super().stop(frame)
        await self._disconnect()

    async def cancel(self, frame: CancelFrame) -> None:
        await super().cancel(frame)
        await self._disconnect()

    async def cleanup(self) -> None:
        await super().cleanup()
        await self._disconnect()

    async def run_tts(self, text: str, context_id: str) -> AsyncGenerator[Frame | None, None]:
        if context_id not in self._turns:
            texts: asyncio.Queue[str | None] = asyncio.Queue()
            self._turns[context_id] = texts, self.create_task(self._speak(context_id, texts))
        self._turns[context_id][0].put_nowait(text)
        if context_id != self._turn_context_id:  # Text outside a turn gets no other sign of its end.
            await self.flush_audio(context_id)
        await self.start_tts_usage_metrics(text)
        yield None

    async def flush_audio(self, context_id: str | None = None) -> None:
        """Pipecat calls this at the end of a turn."""
        if turn := self._turns.get(context_id or self._turn_context_id or ""):
            turn[0].put_nowait(None)

    async def on_audio_context_interrupted(self, context_id: str) -> None:
        await self.stop_all_metrics()
        await self._drop(context_id)
        await super().on_audio_context_interrupted(context_id)

    async def on_audio_context_completed(self, context_id: str) -> None:
        await self._drop(context_id)
        await super().on_audio_context_completed(context_id)

    async def _watch_server(self) -> None:
        """Connects early, and makes the service usable again when a server that was away is back."""
        try:
            await self._client.connect()
        except VoxtickError as error:
            await self._report(error)
        while await self._is_away.wait():
            await asyncio.sleep(RECOVERY_SECONDS)
            with suppress(VoxtickError):
                await self._client.connect()
                self._is_away.clear()
                await self.set_usable(True)

    async def _report(self, error: VoxtickError) -> None:
        # A `ServiceSwitcher` leaves only an unusable service. Pipecat would wait for three silent turns.
        is_away = error.code == "connection_failed"
        await self.push_error(f"voxtick: {error}", error, force_treat_as_permanent=is_away)
        if is_away:
            self._is_away.set()

    async def _disconnect(self) -> None:
        if self._watch:
            await self.cancel_task(self._watch)
            self._watch = None
        for context_id in list(self._turns):
            await self._drop(context_id)
        await self._client.close()

    async def _drop(self, context_id: str) -> None:
        if turn := self._turns.pop(context_id, None):
            await self.cancel_task(turn[1])

    async def _speak(self, context_id: str, texts: asyncio.Queue[str | None]) -> None:
        context: AsyncContext | None = None

        async def keep_alive() -> None:
            # Pipecat gives up on a quiet turn, and drops its words. It may be waiting for text or a slot.
            while True:
                if context_id == self._turn_context_id or context is None or context.is_busy:
                    self._refresh_audio_context(context_id)
                await asyncio.sleep(KEEPALIVE_SECONDS)

        helpers = [self.create_task(keep_alive())]
        try:
            async with await self._client.open(**self._current_options()) as context:
                helpers.append(self.create_task(_feed(context, texts)))
                await self._relay(context, context_id)
        except VoxtickError as error:
            await self._report(error)
        finally:
            for helper in helpers:
                await self.cancel_task(helper)
        await self.append_to_audio_context(context_id, TTSStoppedFrame(context_id=context_id))
        await self.remove_audio_context(context_id)

    async def _relay(self, context: AsyncContext, context_id: str) -> None:
        async def play(data: bytes) -> None:
            await self.append_to_audio_context(
                context_id, TTSAudioRawFrame(data, self.sample_rate, 1, context_id=context_id)
            )

        # Pipecat times words from the turn's first audio, so the silence of a stall must be added.
        runs_dry_at, stalled_s = None, 0.0
        last_word: list[tuple[str, float]] = []
        async for event in context:
            now = time.monotonic()
            if runs_dry_at is not None and now > runs_dry_at:
                stalled_s, runs_dry_at = stalled_s + now - runs_dry_at, now
            if isinstance(event, Audio):
                runs_dry_at = (runs_dry_at or now) + len(event.data) / (2 * self.sample_rate)
                await play(event.data)
            elif isinstance(event, Word) and last_word and not any(map(str.isalnum, event.text)):
                # Pipecat ends a sentence at its last letter or digit, and would drop the sign of "30 €."
                last_word = [(f"{last_word[0][0]} {event.text}", last_word[0][1])]
            elif isinstance(event, Word):
                await self.add_word_timestamps(last_word, context_id)
                last_word = [(event.text, event.start_s + stalled_s)]
            if isinstance(event, Status) or (isinstance(event, Audio) and event.flags & IS_EOS):
                await self.add_word_timestamps(last_word, context_id)
                last_word = []
        await self.add_word_timestamps(last_word, context_id)
        if runs_dry_at is None:  # A reply of one emoji is no failure, but Pipecat would count it as one.
            await play(bytes(2 * (self.sample_rate // 100)))

    def _current_options(self) -> Options:
        settings = self._settings
        model, voice, language = (
            value if isinstance(value, str) else None
            for value in (settings.model, settings.voice, settings.language)
        )
        return {
            **self._options,
            "model": model,
            "voice": voice,
            "language": language,
            "encoding": "pcm_s16le",
            "sample_rate": self.sample_rate,
        }


async def _feed(context: AsyncContext, texts: asyncio.Queue[str | None]) -> None:
    with suppress(VoxtickError):  # The context's iterator raises it too.
        while (text := await texts.get()) is not None:
            await context.send(text)
        await context.end()
