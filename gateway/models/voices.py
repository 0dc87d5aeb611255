"""A loaded model's voices. The library prepares them in its threads, with a worker's help if need be."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from multiprocessing.pool import ThreadPool

from ...common.errors import RequestError, first_line
from ...engine.interface.slots import ModelInfo, SpeakerVoices, by_speaker
from ...engine.interface.voices import open_library
from ...voices.catalog import VoiceEntry
from ...voices.formats import FileFormat, Prepared, Raw, VoiceFile
from ...voices.library import Library
from .open_stream import OpenStream
from .supervisor import Supervisor


class ModelVoices:
    def __init__(self, workers: list[Supervisor], restart_wait: float) -> None:
        self.may_encode = threading.Event()  # It is clear while every worker is restarting.
        self._workers, self._restart_wait = workers, restart_wait
        self._library: Library | None = None

    @property
    def library(self) -> Library:
        if self._library is None:
            raise RequestError("the model is not ready", "overloaded")
        return self._library

    async def open(self, info: ModelInfo) -> None:
        """Returns once the default voice is warm."""
        request = self._workers[0].request
        self._library = library = await _in_daemon_thread(
            lambda: open_library(request.family, request.config, info.voices, self._encode, may_be_empty=True)
        )
        # Such a voice is slow to load, so a replacement worker loads it before it takes streams.
        if isinstance(info.voices, FileFormat) and library.default:
            voice = await asyncio.wrap_future(library.request(library.find(None)))
            assert isinstance(voice, VoiceFile)
            for worker in self._workers:
                worker.request = replace(worker.request, warm_voice=voice)

    def close(self) -> None:
        self._library = None

    def prepare_for(self, stream: OpenStream, entries: list[VoiceEntry]) -> None:
        """Gives the stream these voices, at once or when they are ready."""
        voices = list(map(self.library.request, entries))
        if all(voice.done() and not voice.exception() for voice in voices):
            _offer(stream, by_speaker([voice.result() for voice in voices]))
        else:
            stream.preparing_voices = asyncio.create_task(_offer_when_ready(stream, voices))

    def _encode(self, voice: Raw) -> Prepared:
        """For the library's threads."""
        self.may_encode.wait(self._restart_wait)
        engines = [engine for worker in self._workers if (engine := worker.engine)]
        if not engines:
            raise RequestError("the engine has stopped", "engine_failed")
        needing = engines if isinstance(voice, VoiceFile) else engines[:1]
        return [engine.encode(voice).result() for engine in needing][-1]


def _offer(stream: OpenStream, voices: SpeakerVoices) -> None:
    """An inline voice that came first stands."""
    stream.stream.voices = stream.stream.voices or voices
    stream.changed()


async def _offer_when_ready(stream: OpenStream, voices: list[Future[Prepared]]) -> None:
    try:
        # Shielded, because other streams may be waiting for the same voices.
        prepared = await asyncio.shield(asyncio.gather(*map(asyncio.wrap_future, voices)))
    except RequestError as error:
        stream.fail(error)
    except Exception as error:
        stream.fail(RequestError(f"cannot prepare the voice: {first_line(error)}", "engine_failed"))
    else:
        _offer(stream, by_speaker(prepared))


async def _in_daemon_thread(work: Callable[[], Library]) -> Library:
    """So that Ctrl-C does not wait for a download."""
    result = Future[Library]()
    result.set_running_or_notify_cancel()
    with ThreadPool(1) as pool:
        pool.apply_async(work, (), {}, result.set_result, result.set_exception)
        return await asyncio.wrap_future(result)
