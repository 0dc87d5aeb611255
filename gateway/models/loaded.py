"""One loaded model: its workers, and the parts that share them out."""

import asyncio
import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ...common.errors import RequestError
from ...engine.interface.code_format import CodeFormat
from ...engine.interface.messages import Load, Report
from ...engine.interface.slots import ModelInfo, Sampling
from ...engine.interface.voices import check_folders
from ...voices.formats import Prepared
from ..audio.pool import Conversion
from ..audio.tick_audio import TickAudio
from ..settings import Settings
from ..streams.caller import Caller
from ..streams.code_input import CodeOptions
from ..streams.stream import InputOptions, Stream
from .admission import Admission
from .allocator import Allocator
from .clip_encoder import ClipEncoder
from .gateway_load import GatewayLoad
from .meter import Meter
from .metrics import ModelMetrics
from .open_stream import OpenStream
from .reports import route_report
from .supervisor import Supervisor
from .usage import Usage
from .voices import ModelVoices

# A name for each speaker, where `None` is the default voice. Or one voice that the client sent itself.
VoiceChoice = Sequence[str | None] | Prepared


class LoadedModel:
    info: ModelInfo  # once it has started

    def __init__(self, name: str, requests: Sequence[Load], load: GatewayLoad, settings: Settings) -> None:
        """`requests` has one for each device."""
        self.name = name
        self.config = requests[0].config
        self.workers = [Supervisor(request, settings) for request in requests]
        self.allocator = Allocator(self.workers, load, settings)
        self.voices = ModelVoices(self.workers, settings.restart_wait)
        self.usage = Usage()
        self.clips = ClipEncoder(self.workers, self.usage)
        self.metrics = ModelMetrics(name)
        self._load, self._settings = load, settings
        self._tasks: list[asyncio.Task[None]] = []
        self._ids = itertools.count()

    async def start(self) -> None:
        """Returns once the workers and the default voice are warm. `stop` must follow, even if it fails."""
        check_folders(self.workers[0].request.family, self.config)
        self._load.on_room.append(self.allocator.admit)
        self._tasks = [asyncio.create_task(worker.run(self)) for worker in self.workers]
        self.info = (await asyncio.gather(*(worker.first_load for worker in self.workers)))[0]
        await self.voices.open(self.info)

    async def stop(self) -> None:
        """Returns once the workers' processes have ended."""
        self.voices.close()
        with suppress(ValueError):  # It may never have started.
            self._load.on_room.remove(self.allocator.admit)
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        try:
            await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            self.voices.may_encode.set()  # A thread that is waiting for a worker then gives up.

    # What it can do

    @property
    def is_serving(self) -> bool:
        return any(worker.engine for worker in self.workers)

    @property
    def capacity(self) -> int:
        return sum(worker.capacity for worker in self.workers)

    def check_serving(self) -> None:
        """For new connections, which another server may be able to take at once."""
        if not self.is_serving:
            raise RequestError("the engine is restarting", "overloaded")

    def check_speaks(self) -> None:
        if self.info.codes:
            raise RequestError(f"the model {self.name!r} is a codec, so it takes codes and no text")

    def check_speakers(self, count: int) -> None:
        if count > self.info.most_speakers:
            raise RequestError("this model speaks in one voice at a time", field="voices")

    def code_format(self) -> CodeFormat:
        if not self.info.codes:
            raise RequestError(f"the model {self.name!r} is not a codec")
        return self.info.codes

    # Streams

    def open(
        self,
        caller: Caller,
        input: InputOptions,
        voices: VoiceChoice,
        sampling: Sampling,
        admission: Admission,
        speed: float,
        conversion: Conversion,
        origin: Mapping[str, object],  # for the log
    ) -> OpenStream:
        """`close` must follow."""
        library = self.voices.library
        if not isinstance(input, CodeOptions):
            self.check_speaks()
        entries = list(map(library.find, voices)) if isinstance(voices, Sequence) else []
        if not isinstance(input, CodeOptions):
            input = input.for_voices([library.language(entry) for entry in entries])
        core = Stream(next(self._ids), sampling, input, self._settings, caller)
        is_live, log_text = not admission.background, self._settings.log_text
        meter = Meter(self.metrics, is_live, log_text, origin, core.input.frame_seconds)
        stream = OpenStream(core, admission, speed, conversion, meter, self.allocator.update)
        self.allocator.add(stream)
        self.usage.begin()
        self.metrics.observe_opening()
        if isinstance(voices, Sequence):
            self.voices.prepare_for(stream, entries)
        else:
            core.voices = (voices,)
        return stream

    def close(self, stream: OpenStream) -> None:
        """Frees its slot at once."""
        stream.close()
        self.allocator.remove(stream)
        self.usage.end()

    # From the workers

    def on_up(self) -> None:
        self.voices.may_encode.set()
        self.allocator.queue.set_restarting(False)
        self.allocator.admit()

    def on_down(self, worker: Supervisor, cause: str) -> None:
        if not self.is_serving:
            self.voices.may_encode.clear()
            self.allocator.queue.set_restarting(True)
        self.allocator.take_back(worker, cause)

    def on_report(self, worker: Supervisor, report: Report, audio: TickAudio) -> None:
        if report.tick_seconds is not None:
            self.metrics.observe_tick(report.tick_seconds)
        route_report(report, audio, worker.running, self.allocator.streams)
        self.allocator.admit()
