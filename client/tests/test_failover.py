"""A server that is dead or frozen is waited for once. The tests count tries and turns, not seconds."""

import asyncio
from contextlib import aclosing

import pytest
from livekit.agents import APIConnectOptions
from livekit.agents.tts import FallbackAdapter
from livekit_calls import hear, streaming
from pipecat.frames import frames as f
from pipecat.pipeline.service_switcher import ServiceSwitcher, ServiceSwitcherStrategyFailover
from pipecat_calls import audio, calling_through, transcript
from support.serving import KEY, wait_until

from voxtick_client import AsyncClient, Word
from voxtick_client.livekit import TTS
from voxtick_client.pipecat import VoxtickTTSService

TEXT = "Thank you for calling, and have a good day."
FOR_EVER = 3600  # A test that waited for this long would fail.


@pytest.fixture
def quick_pings(monkeypatch):
    monkeypatch.setattr("voxtick_client.dial.QUIET_SECONDS", 0.5)


async def said(stream):
    return "".join((await hear(stream))[1]).strip()


async def test_a_frozen_connection_is_replaced_and_a_quiet_one_is_kept(hum_link, quick_pings):
    async with AsyncClient(hum_link.url, api_key=KEY) as client:
        context = await client.open()
        await asyncio.sleep(2.5)
        assert hum_link.connections == 1
        hum_link.freeze()
        await context.send(TEXT)
        await context.end()
        await asyncio.to_thread(wait_until, lambda: hum_link.connections > 1)
        hum_link.thaw()
        assert [event.text async for event in context if isinstance(event, Word)] == TEXT.split()


async def test_callers_do_not_wait_out_each_others_patience(hum_link):
    hum_link.freeze()
    client = AsyncClient(hum_link.url, api_key=KEY, connect_timeout=0.5)
    failures = await asyncio.gather(*(client.open() for _ in range(400)), return_exceptions=True)
    assert {each.code for each in failures} == {"connection_failed"}
    assert hum_link.connections < len(failures)


@pytest.mark.parametrize("was_connected", [False, True])
async def test_livekit_tries_a_dead_server_only_as_often_as_it_chooses(hum, hum_link, was_connected):
    first = TTS(hum_link.url, api_key=KEY, connect_timeout=FOR_EVER)
    async with aclosing(first), aclosing(TTS(hum.url, api_key=KEY)) as second:
        if was_connected:
            await said(streaming(first, "Hi."))
        async with aclosing(FallbackAdapter([first, second], max_retry_per_tts=1)) as tts:
            stream = tts.stream()
            await asyncio.sleep(0.05 * was_connected)  # Its context opens, and has no audio yet.
            hum_link.connections = 0
            hum_link.kill()
            stream.push_text(TEXT)
            stream.end_input()
            assert await said(stream) == TEXT
            assert 2 <= hum_link.connections <= 3  # The adapter then probes it.


async def test_livekit_tries_a_frozen_server_once(hum, hum_link, quick_pings):
    first, errors = TTS(hum_link.url, api_key=KEY, connect_timeout=2), []
    first.on("error", lambda error: errors.append(error.recoverable))
    second = TTS(hum.url, api_key=KEY)
    async with aclosing(first), aclosing(second), aclosing(FallbackAdapter([first, second])) as tts:
        assert await said(streaming(tts, "Hi.")) == "Hi."
        hum_link.freeze()
        assert await said(streaming(tts, TEXT)) == TEXT
    assert errors == [False]


async def test_livekit_waits_for_a_server_that_dies_in_mid_speech(hum_link):
    async with aclosing(TTS(hum_link.url, api_key=KEY, connect_timeout=FOR_EVER)) as tts:
        stream = tts.stream(conn_options=APIConnectOptions(max_retry=0))
        stream.push_text("One two three ")
        await anext(stream)
        hum_link.kill(refusals=3)
        stream.push_text("four.")
        stream.end_input()
        assert (await said(stream)).endswith("three four.")
    assert hum_link.connections == 5


@pytest.mark.parametrize("failure", ["kill", "freeze"])
async def test_pipecat_switches_after_one_turn_and_notices_the_servers_return(
    hum, hum_link, quick_pings, failure
):
    first = VoxtickTTSService(hum_link.url, api_key=KEY, connect_timeout=2)
    services = [first, VoxtickTTSService(hum.url, api_key=KEY)]
    switcher = ServiceSwitcher(services, strategy_type=ServiceSwitcherStrategyFailover)

    async def turn():
        await call.reply(TEXT)
        return await call.until(f.TTSStoppedFrame)

    async with calling_through(switcher) as call:
        assert transcript(await turn()) == TEXT
        getattr(hum_link, failure)()
        assert not audio(await turn())
        assert not first.is_usable
        await asyncio.to_thread(wait_until, lambda: switcher.strategy.active_service is not first)
        assert audio(await turn())
        hum_link.kill(refusals=0)
        hum_link.thaw()
        await asyncio.to_thread(wait_until, lambda: first.is_usable)
