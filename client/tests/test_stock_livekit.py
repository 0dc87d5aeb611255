"""LiveKit's own plugins for four vendors, given only this server's address and key."""

import asyncio

import numpy as np
import pytest
from conversation import FIRST, INTERRUPTED, LAST, expected, wait_for_slots
from livekit.agents.utils import http_context
from livekit.plugins import cartesia, deepgram, elevenlabs, openai
from livekit_calls import agent_session
from support.serving import KEY

PLUGINS = {
    "cartesia": lambda url: cartesia.TTS(api_key=KEY, base_url=url),
    "elevenlabs": lambda url: elevenlabs.TTS(api_key=KEY, base_url=f"{url}/v1"),
    "deepgram": lambda url: deepgram.TTS(api_key=KEY, base_url=f"{url}/v1/speak"),
    "openai": lambda url: openai.TTS(api_key=KEY, base_url=f"{url}/v1"),
}


MP3_PADDING_SECONDS = {
    "elevenlabs": 0.08,
    "openai": 2 * 0.08,
}  # OpenAI's plugin asks for each sentence apart.


async def deltas(text):
    for start in range(0, len(text), 4):
        yield text[start : start + 4]


async def unfinished(text):
    yield text
    await asyncio.Event().wait()


def energy(data, sample_rate):
    return np.square(np.frombuffer(data, np.int16), dtype=float).sum() / sample_rate


@pytest.mark.parametrize("vendor", PLUGINS)
async def test_three_turns_with_a_barge_in(hum, vendor):
    async def check_turn(sentences):
        data, starts = await expected(hum, vendor, sentences)
        speaker.frames.clear()
        captions.parts.clear()
        await session.say(deltas(text := " ".join(sentences)))
        heard, rate = b"".join(bytes(frame.data) for frame in speaker.frames), session.tts.sample_rate
        if padding := MP3_PADDING_SECONDS.get(vendor):
            assert 0 <= len(heard) / (2 * rate) - len(data) / 48_000 < padding
            assert energy(heard, rate) == pytest.approx(energy(data, 24_000), rel=0.15)
        else:
            assert (len(heard), heard) == (len(data), data)
        assert "".join(captions.parts).strip() == text
        if vendor in ("cartesia", "elevenlabs"):
            assert [word.start_time for word in captions.parts] == pytest.approx(starts, abs=0.002)
        await wait_for_slots(hum, used=0)

    async with (
        http_context.open(),
        agent_session(PLUGINS[vendor](hum.url), use_tts_aligned_transcript=True) as session,
    ):
        speaker, captions, errors = session.output.audio, session.output.transcription, []
        session.on("error", lambda event: errors.append(event))
        await check_turn(FIRST)
        speaker.started.clear()
        # ElevenLabs' plugin flushes each sentence and cannot take one back, so the server speaks them all.
        speech = session.say(unfinished(" ".join(FIRST * 4) if vendor == "elevenlabs" else INTERRUPTED))
        await speaker.started.wait()
        await wait_for_slots(hum, used=1)
        await session.interrupt()
        assert speech.interrupted
        await check_turn(LAST)
    assert errors == []
