"""Prints the first audio and the streams per core of Piper and of Kokoro, in one run of two or three minutes.

`python tests/figures/phrase_speed.py [KOKORO_VOICES]`, with `tests` on `PYTHONPATH`, on idle cores. Without a
folder, Kokoro's voice comes from the Hub.
"""

import itertools
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from support.serving import running_server

from voxtick.common.garbage import RETURN_MEMORY_SECONDS

COMMAND = [sys.executable, "-P", "-m", "voxtick.cli"]
BYTES_PER_SECOND = 48_000
MOST_TURNS, TURNS_SECONDS, FULL_SECONDS = 20, 45, 20
LONG = (
    "Your parcel left our depot this morning and should reach you by Thursday afternoon unless the driver "
    "finds the road over the hills closed by snow once again."
)
TEXTS = ["Your parcel has left.", " ".join(LONG.split()[:14]) + ".", LONG]
CORES = len(psutil.Process().cpu_affinity())


def waits(socket, text):
    """The wait for the first audio, and the longest gap of a listener who starts to play then."""
    began, first, gap, dry_at = time.monotonic(), None, 0, None
    socket.start(text)
    socket.send("end")
    while (message := socket.receive())["type"] != "done":
        assert message["type"] != "error", message
        if message["type"] == "audio":
            now = time.monotonic()
            first, dry_at = first or now - began, dry_at or now
            gap, dry_at = max(gap, now - dry_at), max(now, dry_at) + len(message["data"]) / BYTES_PER_SECOND
    socket.contexts.clear()
    return first, gap


def print_first_audio(socket):
    turns, deadline = {text: [] for text in TEXTS}, time.monotonic() + TURNS_SECONDS
    waits(socket, TEXTS[0])
    while len(turns[LONG]) < MOST_TURNS and time.monotonic() < deadline:
        for text in TEXTS:
            turns[text].append(waits(socket, text))
    for text, results in turns.items():
        first, gap = 1000 * np.array(results).T
        print(
            f"  {len(text.split())} words, {len(first)} turns: first audio p50 {np.median(first):.0f} ms, "
            f"longest {first.max():.0f} ms; longest gap {gap.max():.0f} ms"
        )


def print_throughput(socket):
    """Two streams for each core keep the cores full, and each is followed at once by another."""
    names, playing, size, began = map(str, itertools.count()), 0, 0, time.monotonic()
    while (wanted := time.monotonic() - began < FULL_SECONDS) or playing:
        if wanted and playing < 2 * CORES:
            socket.start(TEXTS[1], name := next(names))
            socket.send("end", name)
            playing += 1
            continue
        message = socket.receive()
        assert message["type"] != "error", message
        playing -= message["type"] == "done"
        size += len(message["data"]) if message["type"] == "audio" else 0
    streams = size / BYTES_PER_SECOND / (time.monotonic() - began)
    print(f"  streams per core: {streams / CORES:.1f}, on {CORES} cores")


def main(folder=None):
    voices = ["--voices", Path(folder).absolute()] if folder else []
    for model, options in (("piper", []), ("kokoro", voices)):
        print(model)
        with (
            running_server("--model", model, *options, command=COMMAND, overload=True) as server,
            server.native() as socket,
        ):
            print_first_audio(socket)
            print_throughput(socket)
            worker = psutil.Process(server.status()["workers"][0]["pid"])
            time.sleep(RETURN_MEMORY_SECONDS + 1)
            print(f"  the worker's memory once it is idle: {worker.memory_info().rss >> 20} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
