"""voxtick as a LiveKit Agents plugin."""

import asyncio
from contextlib import suppress
from typing import Unpack

from livekit.agents import APIConnectionError, APIConnectOptions, APIError, tts, utils
from livekit.agents.types import DEFAULT_API_CONNECT_OPTIONS, TimedString

from .client import AsyncClient
from .context import AsyncContext
from .dial import NoAnswer
from .types import (
    DEFAULT_SAMPLE_RATE,
    DEFAULT_URL,
    Audio,
    Flushed,
    Options,
    SpeechOptions,
    VoxtickError,
    Word,
)

FRAME_MS = 80


class _Client(AsyncClient):
    """LiveKit retries a stream that has no audio yet, and its tries would multiply the client's."""

    _retries = False


class TTS(tts.TTS):
    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        sample_rate: int = DEFAULT_SAMPLE_RATE,
        connect_timeout: float = 10.0,
        **options: Unpack[SpeechOptions],
    ) -> None:
        capabilities = tts.TTSCapabilities(streaming=True, aligned_transcript=True)
        super().__init__(capabilities=capabilities, sample_rate=sample_rate, num_channels=1)
        self._client = _Client(url, api_key=api_key, connect_timeout=connect_timeout)
        self._options: SpeechOptions = options
        self._warm_up: asyncio.Task[None] | None = None

    @property
    def provider(self) -> str:
        return "voxtick"

    @property
    def model(self) -> str:
        return self._options.get("model") or "default"

    def update_options(self, **options: Unpack[SpeechOptions]) -> None:
        """For the streams that start from now on."""
        self._options = {**self._options, **options}

    def prewarm(self) -> None:
        async def connect() -> None:
            with suppress(VoxtickError):  # The first stream tries again, and reports it.
                await self._client.connect()

        if self._warm_up is None or self._warm_up.done():
            self._warm_up = asyncio.create_task(connect())

    def synthesize(
        self, text: str, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS
    ) -> tts.ChunkedStream:
        return self._synthesize_with_stream(text, conn_options=conn_options)

    def stream(
        self, *, conn_options: APIConnectOptions = DEFAULT_API_CONNECT_OPTIONS
    ) -> tts.SynthesizeStream:
        options: Options = {**self._options, "encoding": "pcm_s16le", "sample_rate": self.sample_rate}
        return _Stream(self, self._client, options, conn_options)

    async def aclose(self) -> None:
        if self._warm_up:
            await utils.aio.cancel_and_wait(self._warm_up)
        await self._client.close()


class _Stream(tts.SynthesizeStream):
    """LiveKit interrupts by cancelling `_run`, which cancels the context."""

    def __init__(
        self, owner: TTS, client: AsyncClient, options: Options, conn_options: APIConnectOptions
    ) -> None:
        super().__init__(tts=owner, conn_options=conn_options)
        self._client, self._options = client, options

    async def _run(self, output_emitter: tts.AudioEmitter) -> None:
        self._has_text = False
        output_emitter.initialize(
            request_id=utils.shortuuid(),
            sample_rate=self._tts.sample_rate,
            num_channels=1,
            mime_type="audio/pcm",
            frame_size_ms=FRAME_MS,
            stream=True,
        )
        try:
            async with await self._client.open(**self._options) as context:
                feeding = asyncio.create_task(self._feed(context, output_emitter))
                try:
                    await self._relay(context, output_emitter)
                finally:
                    await utils.aio.cancel_and_wait(feeding)
        except VoxtickError as error:
            kind = APIConnectionError if error.code == "connection_failed" else APIError
            # Each further try at a silent server would hold up a fallback for as long again.
            retryable = error.retryable and not isinstance(error, NoAnswer)
            raise kind(f"voxtick: {error}", retryable=retryable) from error

    async def _feed(self, context: AsyncContext, emitter: tts.AudioEmitter) -> None:
        with suppress(VoxtickError):  # The context's iterator raises it too.
            async for text in self._input_ch:
                if isinstance(text, str):
                    if not self._has_text:
                        self._has_text = True
                        self._mark_started()
                        emitter.start_segment(segment_id=utils.shortuuid())
                    await context.send(text)
                else:
                    await context.flush()
            await context.end()

    async def _relay(self, context: AsyncContext, emitter: tts.AudioEmitter) -> None:
        has_audio = False
        async for event in context:
            if isinstance(event, Audio):
                has_audio = True
                emitter.push(event.data)
            elif isinstance(event, Word):
                emitter.push_timed_transcript(TimedString(f"{event.text} ", event.start_s, event.stop_s))
            elif isinstance(event, Flushed) and has_audio:
                emitter.flush()
        if self._has_text:
            if not has_audio:  # A reply of one emoji is no failure, but LiveKit would count it as one.
                emitter.push(bytes(2 * (self._tts.sample_rate // 100)))
            emitter.end_segment()
