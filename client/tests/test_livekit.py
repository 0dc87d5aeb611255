"""The plugin in real LiveKit streams and a real agent session."""

import asyncio
from contextlib import aclosing

import pytest
from livekit.agents import APIError
from livekit_calls import agent_session, hear, streaming
from support.serving import KEY

from voxtick_client.livekit import TTS

TEXT = "Your total is $4.75. Thank you for calling, and have a good day."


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


async def test_an_agent_speaks_is_interrupted_and_speaks_again(server):
    async with agent_session(TTS(server.url, api_key=KEY), use_tts_aligned_transcript=True) as session:
        speaker = session.output.audio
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
