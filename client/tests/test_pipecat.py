"""The service in a real Pipecat pipeline."""

import asyncio
from types import SimpleNamespace

import pytest
from pipecat.frames import frames as f
from pipecat.services.settings import TTSSettings
from pipecat.services.tts_service import TextAggregationMode
from pipecat_calls import audio, calling_through, transcript, words
from support.serving import KEY

from voxtick_client.pipecat import VoxtickTTSService

TEXT = "Your total is $4.75. Thank you for calling, and have a good day."


def calling(url, **options):
    return calling_through(VoxtickTTSService(url, api_key=KEY, **options))


@pytest.mark.parametrize("mode", TextAggregationMode)
async def test_a_turn_gives_audio_at_the_pipelines_rate_and_timed_words(server, mode, monkeypatch):
    # The service adds any stall to the words' times. By a clock that stands still, there is none.
    monkeypatch.setattr("voxtick_client.pipecat.time", SimpleNamespace(monotonic=lambda: 1.0))
    async with calling(server.url, language="en-US", options={"seed": 1}, text_aggregation_mode=mode) as call:
        await call.reply(TEXT)
        frames = await call.until(f.TTSStoppedFrame)
    expected = await asyncio.to_thread(server.speak, TEXT, language="en", seed=1, sample_rate=16_000)
    assert audio(frames) == expected.data
    assert transcript(frames) == TEXT
    starts = [word["start_s"] for word in expected.of_type("word")]
    times = [(word.pts - words(frames)[0].pts) / 1e9 + starts[0] for word in words(frames)]
    assert times == pytest.approx(starts, abs=0.002)


async def test_symbols_and_markup_stay_in_the_history(server):
    async with calling(server.url, language="fr") as call:
        for text in ("Ça fait 30 €. Merci.", "Oui, 30 € ! Ça va ?", "**Tom** & Jerry 🙂 are here."):
            await call.reply(text)
            assert transcript(await call.until(f.TTSStoppedFrame)).replace(" ", "") == text.replace(" ", "")


async def test_an_interruption_frees_the_slot_and_the_next_turn_is_clean(server):
    async with calling(server.url, options={"seed": 1}) as call:
        await call.worker.queue_frame(f.TTSSpeakFrame(f"{TEXT} " * 200))
        await call.until(f.TTSAudioRawFrame)
        await call.worker.queue_frame(f.InterruptionFrame())
        await call.until(f.InterruptionFrame)
        await asyncio.to_thread(server.wait_for, used=0)
        await call.reply("Yes, go on.")
        frames = await call.until(f.TTSStoppedFrame)
    assert transcript(frames) == "Yes, go on."
    assert (
        audio(frames)
        == (await asyncio.to_thread(server.speak, "Yes, go on.", seed=1, sample_rate=16_000)).data
    )


async def test_a_turn_survives_a_lost_connection(link):
    link.cut_after = [50_000]
    async with calling(link.url) as call:
        await call.reply(TEXT)
        assert transcript(await call.until(f.TTSStoppedFrame)) == TEXT
    assert link.connections == 2


async def test_a_turn_that_stalls_for_longer_than_pipecat_waits_loses_nothing(server):
    async with calling(server.url, stop_frame_timeout_s=1) as call:
        await call.reply("Wait. ", end=False)
        await call.until(f.TTSAudioRawFrame)
        await asyncio.sleep(3)
        await call.worker.queue_frames([f.LLMTextFrame("Here it is."), f.LLMFullResponseEndFrame()])
        frames = await call.until(f.TTSStoppedFrame)
    assert transcript(frames) == "Wait. Here it is."
    assert words(frames)[1].pts - words(frames)[0].pts > 2.5e9


async def test_hanging_up_frees_the_slot(server):
    async with calling(server.url) as call:
        await call.worker.queue_frame(f.TTSSpeakFrame(f"{TEXT} " * 200))
        await call.until(f.TTSAudioRawFrame)
        await call.worker.cancel()
        await asyncio.to_thread(server.wait_for, used=0)


async def test_replies_with_nothing_to_say_are_no_errors_but_a_bad_voice_is(server):
    async with calling(server.url) as call:
        for _ in range(4):
            await call.worker.queue_frame(f.TTSSpeakFrame("🙂"))
            await call.until(f.TTSStoppedFrame)
        assert call.errors() == []
        for voice in ("nobody", "en_US-ljspeech-medium"):
            await call.worker.queue_frames(
                [f.TTSUpdateSettingsFrame(delta=TTSSettings(voice=voice)), f.TTSSpeakFrame("Hi")]
            )
            assert bool(audio(await call.until(f.TTSStoppedFrame))) == (voice != "nobody")
        assert "unknown voice 'nobody'" in call.errors()[0]
