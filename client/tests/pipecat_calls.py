"""A real Pipecat pipeline around a speech service."""

import asyncio
from contextlib import asynccontextmanager

from pipecat.frames import frames as f
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.frame_processor import FrameDirection
from pipecat.tests.utils import QueuedFrameProcessor
from pipecat.workers.runner import WorkerRunner


class Call:
    def __init__(self, service, sample_rate=16_000):
        self.down, self.up = asyncio.Queue(), asyncio.Queue()
        source = QueuedFrameProcessor(queue=self.up, queue_direction=FrameDirection.UPSTREAM)
        sink = QueuedFrameProcessor(queue=self.down, queue_direction=FrameDirection.DOWNSTREAM)
        params = PipelineParams(audio_out_sample_rate=sample_rate)
        self.worker = PipelineWorker(Pipeline([source, service, sink]), params=params, enable_rtvi=False)

    async def reply(self, text, end=True):
        deltas = [f.LLMTextFrame(text[start : start + 4]) for start in range(0, len(text), 4)]
        await self.worker.queue_frames(
            [f.LLMFullResponseStartFrame(), *deltas, *[f.LLMFullResponseEndFrame()] * end]
        )

    async def until(self, kind):
        frames = []
        while not isinstance(frame := await self.down.get(), kind):
            frames.append(frame)
        return frames

    def errors(self):
        frames = [self.up.get_nowait() for _ in range(self.up.qsize())]
        return [frame.error for frame in frames if isinstance(frame, f.ErrorFrame)]


@asynccontextmanager
async def calling_through(service, sample_rate=16_000):
    call, runner = Call(service, sample_rate), WorkerRunner(handle_sigint=False)
    await runner.add_workers(call.worker)
    running = asyncio.create_task(runner.run())
    try:
        yield call
        await call.worker.queue_frame(f.EndFrame())
        await running
    finally:
        if not running.done():
            await call.worker.cancel()
            await running
    assert call.errors() == []


def words(frames):
    return [frame for frame in frames if isinstance(frame, f.TTSTextFrame)]


def transcript(frames):
    return " ".join(word.text for word in words(frames))


def audio(frames):
    return b"".join(frame.audio for frame in frames if isinstance(frame, f.TTSAudioRawFrame))
