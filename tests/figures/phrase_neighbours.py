"""Prints what another socket's phrases cost a caller of a Piper server.

`python tests/figures/phrase_neighbours.py [ROUNDS [CASE...]]`, with `tests` on `PYTHONPATH`. The neighbour
opens its contexts anew each second, or keeps them. The caller's waits are for its first audio, and for audio
that it would have had to play by then.
"""

import itertools
import random
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import psutil
from support.serving import running_server

COMMAND = [sys.executable, "-P", "-m", "voxtick.cli"]
TURNS = 5  # of a case in a round
TEXT = "Your parcel left our depot this morning and should reach you by Thursday."
ORDINARY, INITIALS = f"{TEXT} " * 30, ("a." * 100 + " ") * 20
HUGE = ("日" * 149 + " " + "語" * 149 + " " + "本" * 200 + " ") * 8  # 4,000 phonemes a phrase
CASES = {  # the text, its contexts, whether they are opened again and again, and their speed
    "alone": ("", 0, False, 1),
    "ordinary": (ORDINARY, 1, True, 1),
    "ordinary-4": (ORDINARY, 4, True, 1),
    "initials": (INITIALS, 1, True, 1),
    "initials-4": (INITIALS, 4, True, 1),
    "huge-4": (HUGE, 4, True, 1),
    "huge-4-kept-slow": (HUGE, 4, False, 0.5),
    "tiny-4": ("¡. " * 3000, 4, True, 1),
}


def be_neighbour(server, over, text, contexts, repeats, speed):
    with server.native() as socket:
        for round in itertools.count():
            names = [f"{round}-{index}" for index in range(contexts)]
            for name in names:
                socket.start(text, name, speed=speed)
            until = time.monotonic() + (1 if repeats else 1e9)
            while time.monotonic() < until and not over.is_set():
                with suppress(TimeoutError):
                    socket.raw.recv(0.05)
            for name in names:
                socket.send("cancel", name)
            if over.is_set():
                return


def waits(socket, name):
    began, first, stall, dry_at = time.monotonic(), None, 0, None
    socket.start(TEXT, name)
    socket.send("end", name)
    while (message := socket.receive())["type"] != "done":
        assert message["type"] != "error", message
        if message["type"] == "audio":
            now = time.monotonic()
            first, dry_at = first or now - began, dry_at or now
            stall, dry_at = max(stall, now - dry_at), max(now, dry_at) + len(message["data"]) / 48_000
    return first, stall


def measure(server, worker, case, chance):
    over = threading.Event()
    (neighbour := threading.Thread(target=be_neighbour, args=(server, over, *CASES[case]))).start()
    try:
        with server.native() as socket:
            for turn in range(TURNS):
                time.sleep(chance.uniform(0.1, 0.4))
                yield *waits(socket, str(turn)), worker.memory_info().rss >> 20
    finally:
        over.set()
        neighbour.join()
    server.wait_for(used=0)


def main(rounds, cases):
    """The cases take turns, so that a busy machine weighs on all alike. Every context is admitted."""
    chance, results = random.Random(0), {case: [] for case in cases or CASES}
    with running_server("--model", "piper", command=COMMAND, overload=True) as server:
        worker = psutil.Process(server.status()["workers"][0]["pid"])
        for _, case in itertools.product(range(rounds), results):
            results[case] += measure(server, worker, case, chance)
    for case, turns in results.items():
        first, stall, megabytes = np.array(turns).T
        p50, p95, longest = 1000 * np.percentile(first, [50, 95, 100])
        print(
            f"{case}: first audio p50 {p50:.0f}, p95 {p95:.0f}, longest {longest:.0f} ms; "
            f"longest stall {1000 * stall.max():.0f} ms; "
            f"worker {megabytes.min():.0f} to {megabytes.max():.0f} MB"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 6, sys.argv[2:])
