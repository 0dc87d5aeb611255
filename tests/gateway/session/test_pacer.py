"""When a stream's events leave, and how many go together."""

import asyncio
from time import monotonic
from types import SimpleNamespace

from support.streams import SILENCE, open_stream

from voxtick.engine.interface.slots import Flag
from voxtick.gateway.session import pacer
from voxtick.gateway.session.pacer import CROWD, Pacer


def speaking(frames):
    add_frames(stream := open_stream(), frames)
    return stream


def add_frames(stream, count):
    for _ in range(count):
        stream.on_frame(monotonic(), SILENCE, 0, int(Flag.HAS_PCM))


def finish(stream):
    stream.stream.on_segment_finished()
    stream.changed()


async def is_waiting(task):
    for _ in range(5):
        await asyncio.sleep(0)
    return not task.done()


def test_once_the_stream_is_wholly_generated_pacing_stops():
    async def listen():
        stream = speaking(10_000)  # 800 s, far more than the test is allowed
        paced, frames = Pacer(stream, SimpleNamespace(running=1), max_lead=0.32), 0
        while batch := await paced.next_batch():
            frames += len(batch.pcm)
            if frames - len(batch.pcm) < 6 <= frames:
                assert monotonic() - stream.clock.started_at >= 6 * 0.08 - 0.32
                asyncio.get_running_loop().call_soon(finish, stream)
        return frames

    assert asyncio.run(listen()) == 10_000


def test_frames_gather_only_in_a_crowd_for_a_listener_with_audio_in_hand_and_not_past_the_end(monkeypatch):
    monkeypatch.setattr(pacer, "LONGEST_GATHERING_SECONDS", 3600)

    async def gathers(running, frames_in_hand):
        stream = speaking(frames_in_hand)
        paced = Pacer(stream, SimpleNamespace(running=running), max_lead=None)
        while stream.stream.events:
            await paced.next_batch()
        waiting = asyncio.create_task(paced.next_batch())
        assert await is_waiting(waiting)
        add_frames(stream, 1)
        if has_waited := await is_waiting(waiting):
            add_frames(stream, 2)
            finish(stream)
            assert not await is_waiting(waiting)
        assert len(waiting.result().pcm) == (3 if has_waited else 1)
        return has_waited

    assert asyncio.run(gathers(CROWD, 5000))
    assert not asyncio.run(gathers(CROWD - 1, 5000))
    assert not asyncio.run(gathers(CROWD, 1))
