"""The asynchronous and the blocking client, against a running server."""

import asyncio
import inspect
import re
import subprocess
import sys
import threading
from contextlib import aclosing
from pathlib import Path

import pytest
from support.serving import KEY

import voxtick_client
from voxtick_client import AsyncClient, Audio, Client, Flushed, VoxtickError, Word

TEXT = "Thank you for calling. How can I help you today? The weather will be cold and windy tomorrow."
ENDLESS = f"{TEXT} " * 300


def words(events):
    return [event for event in events if isinstance(event, Word)]


def audio(events):
    return b"".join(event.data for event in events if isinstance(event, Audio))


async def collect(events):
    return [event async for event in events]


@pytest.fixture
async def client(link):
    async with AsyncClient(link.url, api_key=KEY) as client:
        yield client


def test_the_public_names_are_pinned():
    def methods(kind):
        return " ".join(name for name in vars(kind) if not name.startswith("_"))

    assert (
        " ".join(voxtick_client.__all__)
        == "AsyncClient AsyncContext Audio Client Context Event Flushed Options Status VoxtickError Word"
    )
    assert methods(AsyncClient) == methods(Client) == "connect open speak close"
    assert methods(voxtick_client.Context) == "send send_tokens send_codes flush end cancel"
    assert methods(voxtick_client.AsyncContext) == "send send_tokens send_codes flush end cancel is_busy"
    assert inspect.signature(Client) == inspect.signature(AsyncClient)
    assert list(inspect.signature(Client).parameters) == ["url", "api_key", "connect_timeout"]


def test_it_imports_nothing_heavy():
    code = "import sys, voxtick_client; print({'torch', 'numpy', 'pipecat', 'livekit'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


async def test_streams_share_a_connection_and_each_word_comes_just_before_its_audio(client, link, server):
    async def deltas():
        for start in range(0, len(TEXT), 3):
            yield TEXT[start : start + 3]

    replies = await asyncio.gather(
        *(collect(client.speak(text, seed=1)) for text in (deltas(), TEXT, [TEXT]))
    )
    expected = await asyncio.to_thread(server.speak, TEXT, seed=1)
    assert link.connections == 1
    for events in replies:
        assert audio(events) == expected.data
        assert [(word.text, word.start_s) for word in words(events)] == [
            (word["text"], word["start_s"]) for word in expected.of_type("word")
        ]
        for word in words(events):
            assert 0 <= word.start_s - len(audio(events[: events.index(word)])) / 48_000 <= 0.081


async def test_flush_and_cancel(client, server):
    context = await client.open()
    await context.send("Let me check that.")
    await context.flush()
    while not isinstance(await anext(context), Flushed):
        pass
    assert not context.is_busy
    await context.send(ENDLESS)
    while getattr(word := await anext(context), "text", None) != "calling.":
        pass
    assert await context.cancel(word.start_s) == "Let me check that. Thank you for"
    await context.send("The language model is still writing.")
    assert await collect(context) == []
    await asyncio.to_thread(server.wait_for, used=0)


@pytest.mark.parametrize("encoding", ["mulaw", "opus"])
async def test_cancel_tells_what_was_heard_before_the_first_word_and_after_the_last_event(client, encoding):
    context = await client.open(encoding=encoding, sample_rate=8000)
    await context.send(f"Wonderful. {TEXT}")
    while not isinstance(await anext(context), Audio):
        pass
    assert await context.cancel() == ""
    context = await client.open(encoding=encoding, sample_rate=8000)
    await context.send(TEXT)
    await context.end()
    assert await context.cancel(words(await collect(context))[1].stop_s) == "Thank you"
    assert await context.cancel() == TEXT


async def test_leaving_a_stream_early_frees_its_slot(client, server):
    async with aclosing(client.speak(ENDLESS)) as events:
        await anext(events)
    await asyncio.to_thread(server.wait_for, used=0)


async def test_a_lost_connection_loses_no_word_and_repeats_no_event(client, link):
    link.cut_after = [70_000, 90_000, 60_000, 80_000]
    link.cut()
    first, second = f'A <break time="0.2s"/> time {TEXT}', "a <break that **stays** open"
    context = await client.open()
    await context.send(first)
    await context.flush()
    await context.send(second)
    await context.end()
    events = await collect(context)
    assert link.connections == 6
    assert [word.text for word in words(events)] == f"A time {TEXT} {second}".split()
    assert words(events[: events.index(Flushed())])[-1].text == "tomorrow."
    assert events.count(Flushed()) == 1
    starts = [word.start_s for word in words(events)]
    assert starts == sorted(starts)
    assert words(events)[-1].stop_s == pytest.approx(len(audio(events)) / 48_000, abs=0.5)


async def test_a_pause_that_was_heard_is_not_replayed(client, link):
    context = await client.open()
    await context.send("Wait. <break time='2s'/>")
    while not getattr(await anext(context), "flags", 0) & 2:
        pass
    link.cut()
    await context.end()
    assert audio(await collect(context)) == b""


async def test_closing_while_connecting_leaves_no_socket(server):
    client = AsyncClient(server.url, api_key=KEY)
    opening = asyncio.create_task(client.open())
    await asyncio.sleep(0)
    await client.close()
    with pytest.raises(VoxtickError, match="closed"):
        await opening


def test_a_program_exits_though_its_source_of_text_still_blocks(server):
    code = f"""import queue, voxtick_client
texts = queue.Queue()
texts.put("Hello there. ")
with voxtick_client.Client("{server.url}", api_key="{KEY}") as client:
    next(client.speak(iter(texts.get, None)))"""
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0


async def test_an_idle_context_outlives_many_connections(client, link):
    context = await client.open()
    for count in range(2, 7):
        link.cut()
        while link.connections < count:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    await context.send("Still here.")
    await context.end()
    assert len(words(await collect(context))) == 2


@pytest.mark.parametrize(
    ("options", "cuts"), [({}, [2000] * 9), ({"encoding": "opus"}, [5000])], ids=["no progress", "opus"]
)
async def test_a_stream_that_cannot_be_resumed_fails(link, options, cuts):
    link.cut_after = cuts
    async with AsyncClient(link.url, api_key=KEY) as client:
        with pytest.raises(VoxtickError, match="connection was lost"):
            await collect(client.speak(TEXT, **options))


async def test_errors_have_codes_and_harm_no_other_context(client, server):
    for failing, options, code in [
        (client, {"voice": "nobody"}, "unknown_voice"),
        (AsyncClient(server.url, api_key="wrong"), {}, "unauthorized"),
        (AsyncClient(f"{server.url}/elsewhere"), {}, "bad_request"),
        (AsyncClient("127.0.0.1:1", connect_timeout=0.2), {}, "connection_failed"),
    ]:
        with pytest.raises(VoxtickError) as error:
            await collect(failing.speak("Hi", **options))
        assert error.value.code == code
    assert audio(await collect(client.speak("Hi")))


async def test_a_failing_source_of_text_is_not_hidden(client):
    async def deltas():
        yield "Hello"
        raise KeyError

    with pytest.raises(KeyError):
        await collect(client.speak(deltas()))


def test_the_blocking_client_plays_while_its_source_blocks(server):
    heard = threading.Event()

    def deltas():
        yield "Hello there. "
        assert heard.wait(60)
        yield "Goodbye."

    with Client(server.url, api_key=KEY) as client:
        events = [heard.set() or event for event in client.speak(deltas())]
        assert [word.text for word in words(events)] == ["Hello", "there.", "Goodbye."]
        with client.open() as context:
            context.send(ENDLESS)
            next(context)
            threading.Timer(0.1, context.cancel).start()
            assert len(words(list(context))) < len(ENDLESS.split())
        for _ in client.speak(ENDLESS):
            break
        server.wait_for(used=0)
    with pytest.raises(VoxtickError, match="closed"):
        client.open()


def test_the_examples_in_the_readme_run(server, tmp_path):
    examples = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text(), re.DOTALL
    )
    code = "".join(examples).replace('"ws://127.0.0.1:8080"', f'"{server.url}", api_key="{KEY}"')
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "Heard: Let me check" in output
    assert (tmp_path / "hello.wav").stat().st_size > 20_000
