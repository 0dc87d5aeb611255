"""Pipecat's own services for four vendors, given only this server's address and key."""

import pytest
from conversation import FIRST, INTERRUPTED, LAST, expected, wait_for_slots
from pipecat.frames import frames as f
from pipecat.services.cartesia.tts import CartesiaTTSService
from pipecat.services.deepgram.tts import DeepgramTTSService
from pipecat.services.elevenlabs.tts import ElevenLabsTTSService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat_calls import audio, calling_through, transcript, words
from support.serving import KEY

SERVICES = {
    "cartesia": lambda host: CartesiaTTSService(api_key=KEY, url=f"ws://{host}/tts/websocket"),
    "elevenlabs": lambda host: ElevenLabsTTSService(api_key=KEY, url=f"ws://{host}"),
    "deepgram": lambda host: DeepgramTTSService(api_key=KEY, base_url=f"ws://{host}"),
    "openai": lambda host: OpenAITTSService(api_key=KEY, base_url=f"http://{host}/v1"),
}


@pytest.mark.parametrize("is_written", [False, True], ids=["in mid-text", "after the text"])
@pytest.mark.parametrize("vendor", SERVICES)
async def test_three_turns_with_a_barge_in(hum, vendor, is_written):
    async def check_turn(sentences):
        data, starts = await expected(hum, vendor, sentences)
        await call.reply(" ".join(sentences))
        frames = await call.until(f.LLMFullResponseEndFrame)
        assert (len(heard := audio(frames)), heard) == (len(data), data)
        assert transcript(frames).split() == " ".join(sentences).split()
        if vendor in ("cartesia", "elevenlabs"):
            times = [(word.pts - words(frames)[0].pts) / 1e9 for word in words(frames)]
            assert times == pytest.approx(starts, abs=0.002)
        await wait_for_slots(hum, used=0)

    async with calling_through(SERVICES[vendor](f"127.0.0.1:{hum.port}"), sample_rate=24_000) as call:
        await check_turn(FIRST)
        ending = [f.LLMFullResponseEndFrame()] * is_written
        await call.worker.queue_frames([f.LLMFullResponseStartFrame(), f.LLMTextFrame(INTERRUPTED), *ending])
        await call.until(f.TTSAudioRawFrame)
        await wait_for_slots(hum, used=1)
        await call.worker.queue_frame(f.InterruptionFrame())
        await call.until(f.InterruptionFrame)
        # Deepgram's service would give a frame that is still on its way to a turn that starts at once.
        await wait_for_slots(hum, used=0)
        await check_turn(LAST)
