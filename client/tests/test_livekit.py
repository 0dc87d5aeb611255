"""The plugin in real LiveKit streams and a real agent session."""

import asyncio
from contextlib import aclosing

import pytest
from livekit.agents import Agent, AgentSession, APIError
from livekit.agents.types import USERDATA_TIMED_TRANSCRIPT
from livekit.agents.voice import io
from support.serving import KEY

from voxtick_client.livekit import TTS

TEXT = "Your total is $4.75. Thank you for calling, and have a good day."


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


async def test_streams_give_audio_and_timed_words(server):
    settings = {"sample_rate": 16_000, "language": "en", "seed": 1}
    expected = await asyncio.to_thread(server.speak, TEXT, **settings)
    async with aclosing(TTS(server.url, api_key=KEY, **settings)) as tts:
        for start in (lambda: streaming(tts, TEXT), lambda: tts.synthesize(TEXT)):
            data, words = await hear(start())
            assert data.rstrip(b"\0") == expected.data.rstrip(b"\0")
            assert [(word.strip(), word.start_time, word.end_time) for word in words] == [
                (word["text"], word["start_s"], word["stop_s"]) for word in expected.of_type("word")
            ]


async def test_a_stream_survives_a_lost_connection(link):
    link.cut_after = [70_000]
    async with aclosing(TTS(link.url, api_key=KEY)) as tts:
        _, words = await hear(streaming(tts, TEXT))
    assert ("".join(words).strip(), link.connections) == (TEXT, 2)


async def test_nothing_to_say_is_no_error_but_a_bad_voice_is(server):
    async with aclosing(TTS(server.url, api_key=KEY)) as tts:
        for text in ("", " ", "🙂", "<break time='0s'/>"):
            data, _ = await hear(streaming(tts, text))
            assert not any(data)
        tts.update_options(voice="nobody")
        with pytest.raises(APIError, match="unknown voice") as error:
            await hear(streaming(tts, "Hi"))
        assert not error.value.retryable


class Speaker(io.AudioOutput):
    """Plays at once all that it gets."""

    def __init__(self):
        super().__init__(label="speaker", capabilities=io.AudioOutputCapabilities(pause=False))
        self.started, self.seconds = asyncio.Event(), 0.0

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        if not self.seconds:
            self.on_playback_started(created_at=0)
        self.seconds += frame.duration
        self.started.set()

    def flush(self, interrupted=False):
        super().flush()
        if self.seconds:
            self.on_playback_finished(playback_position=self.seconds, interrupted=interrupted)
        self.seconds = 0.0

    def clear_buffer(self):
        self.flush(interrupted=True)


async def test_an_agent_speaks_is_interrupted_and_speaks_again(server):
    async with (
        aclosing(TTS(server.url, api_key=KEY)) as tts,
        AgentSession(tts=tts, use_tts_aligned_transcript=True) as session,
    ):
        session.output.audio = speaker = Speaker()
        await session.start(Agent(instructions=""))
        speech = session.say(f"{TEXT} " * 200)
        await speaker.started.wait()
        assert (await asyncio.to_thread(server.status))["slots"]["used"] == 1
        await session.interrupt()
        await asyncio.to_thread(server.wait_for, used=0)
        assert speech.interrupted
        speaker.started.clear()
        await session.say("Yes, go on.")
        assert speaker.started.is_set()
        assert session.history.items[-1].text_content.strip() == "Yes, go on."
