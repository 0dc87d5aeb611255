"""Real LiveKit streams, and a real agent session around a speech plugin."""

import asyncio
from contextlib import aclosing, asynccontextmanager

from livekit.agents import Agent, AgentSession
from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT
from livekit.agents.voice import io


async def hear(stream):
    async with stream:
        frames = [event.frame async for event in stream]
    words = [word for frame in frames for word in frame.userdata.get(USERDATA_TIMED_TRANSCRIPT, [])]
    return b"".join(bytes(frame.data) for frame in frames), words


def streaming(tts, text):
    stream = tts.stream()
    for start in range(0, len(text), 4):
        stream.push_text(text[start : start + 4])
    stream.end_input()
    return stream


class Speaker(io.AudioOutput):
    """Plays at once all that it gets."""

    def __init__(self):
        super().__init__(label="speaker", capabilities=io.AudioOutputCapabilities(pause=False))
        self.started, self.seconds = asyncio.Event(), 0.0
        self.frames = []

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        if not self.seconds:
            self.on_playback_started(created_at=0)
        self.seconds += frame.duration
        self.frames.append(frame)
        self.started.set()

    def flush(self, interrupted=False):
        super().flush()
        if self.seconds:
            self.on_playback_finished(playback_position=self.seconds, interrupted=interrupted)
        self.seconds = 0.0

    def clear_buffer(self):
        self.flush(interrupted=True)


class Captions(io.TextOutput):
    def __init__(self):
        super().__init__(label="captions", next_in_chain=None)
        self.parts = []

    async def capture_text(self, text):
        self.parts.append(text)

    def flush(self):
        pass


@asynccontextmanager
async def agent_session(tts, **options):
    """It does not listen. The default detector of turns may call LiveKit's cloud."""
    async with (
        aclosing(tts),
        AgentSession(tts=tts, vad=None, turn_handling={"turn_detection": "manual"}, **options) as session,
    ):
        session.output.audio, session.output.transcription = Speaker(), Captions()
        await session.start(Agent(instructions=""))
        yield session
