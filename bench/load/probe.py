"""Learns what a run has to know about a server, from a few streams that have it to themselves."""

import asyncio
import random
from dataclasses import dataclass
from time import monotonic

from ...common.errors import VoxtickError
from .call import Call, Outcome
from .dialects import Target
from .script import Script, Workload, choose_words
from .sockets import Sockets

MAX_START_WORDS = 32
TRIES = 2
ADVICE = {
    "HTTP 401": "pass its key with --api-key",
    "HTTP 403": "check the key, and that it has this route: moshi-server needs --format PcmMessagePack",
    "HTTP 404": "check --url: moshi-server needs one of its own formats, such as --format PcmMessagePack",
    "HTTP 503": "it is full or still starting",
}


@dataclass(frozen=True)
class Probed:
    seconds_per_word: float
    start_words: int  # that the server needs before its first audio


async def probe(target: Target, workload: Workload, start_words: int | None) -> Probed:
    words = choose_words(workload.words, random.Random(workload.seed))
    whole = await _speak(target, Script([(0, " ".join(words))]))  # It also warms the server up.
    if start_words is None:
        start_words = await _count_start_words(target, words[:MAX_START_WORDS])
    return Probed(whole.player.played / len(words), start_words)


async def _count_start_words(target: Target, words: list[str]) -> int:
    """Sends words so slowly that audio comes before the next one. Too low a count blames the server for time
    spent waiting, and too high a count would flatter it, so the lowest stands."""
    at_once = await _speak(target, Script([(0, " ".join(words))], barge_in=0))
    gap = 2 * (at_once.first_audio or 0) + 0.05
    slowly = Script([(index * gap, f"{word} ") for index, word in enumerate(words)], barge_in=0)
    waits = [(await _speak(target, slowly)).first_audio or 0 for _ in range(TRIES)]
    return max(1, sum(due <= min(waits) for due, _ in slowly.deltas))


async def _speak(target: Target, script: Script) -> Outcome:
    call = Call(target, script, monotonic(), buffer=0)
    async with Sockets(target.timeout) as sockets, asyncio.TaskGroup() as group:
        running = group.create_task(call.run(sockets))
        await call.settled.wait()
        if not call.outcome.interrupted:
            running.cancel()  # It would go on listening.
    if failure := call.outcome.failure:
        unknown = "" if call.outcome.connected_at else "is a server running there?"
        advice = ADVICE.get(failure, unknown)
        raise VoxtickError(f"a first stream from {target.shown} failed ({failure}){advice and ': '}{advice}")
    return call.outcome
