"""Learns what a run has to know about a server, from a few streams that have it to themselves."""

import asyncio
import random
from dataclasses import dataclass
from time import monotonic

from ...common.errors import VoxtickError
from .call import Call, Outcome
from .dialects import Target
from .script import OPENINGS, Script, Workload, choose_words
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
    by_opening: list[int]  # the words that the server needs before its first audio

    @property
    def start_words(self) -> int:
        return min(self.by_opening)


async def probe(target: Target, workload: Workload, start_words: int | None) -> Probed:
    words = choose_words(workload.words, random.Random(workload.seed))
    whole = await _speak(target, Script([(0, " ".join(words))]))  # It also warms the server up.
    counts = [start_words] * len(OPENINGS) if start_words else await _count_by_opening(target, workload)
    return Probed(whole.player.played / len(words), counts)


async def _count_by_opening(target: Target, workload: Workload) -> list[int]:
    async def count(opening: int) -> int:
        words = choose_words(workload.most_words, random.Random(workload.seed), opening)
        return await _count_start_words(target, words[:MAX_START_WORDS])

    first, *between, last = range(len(OPENINGS))
    shortest, longest = await count(first), await count(last)
    if shortest >= longest:  # The model does not wait for the end of a phrase.
        return [longest] * len(OPENINGS)
    return [shortest, *[await count(opening) for opening in between], longest]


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
