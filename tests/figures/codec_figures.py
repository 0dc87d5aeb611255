"""Measures NanoCodec's speed beside its makers' decoder, and the memory that Fish's decoder takes to load."""

import gc
import resource
import tempfile
import time
from pathlib import Path

import psutil
import torch
from support import makers
from support.coding import KANI, random_codes

from voxtick.bench.step import in_fresh_process
from voxtick.bench.synthetic_codecs import write_codec
from voxtick.engine import codecs

STREAMS, NEW_FRAMES, OVERLAP, STEPS, ROUNDS = 8, 4, 15, 2, 3


def speed(file):
    codec = codecs.load(file, "cpu")
    decoder = codec.streaming_decoder(STREAMS, frames_per_step=NEW_FRAMES)
    windows = [random_codes(codec, OVERLAP + NEW_FRAMES, seed) for seed in range(STREAMS)]
    step = {slot: codes[:, OVERLAP:] for slot, codes in enumerate(windows)}
    audio = STEPS * STREAMS * NEW_FRAMES * codec.frame_samples / codec.sample_rate
    for _ in range(ROUNDS):
        decoder.step(step)
        began = time.perf_counter()
        for _ in range(STEPS):
            decoder.step(step)
        ours = time.perf_counter() - began
        (theirs,) = makers.ask([(KANI, file, "time_decode", windows * STEPS)])
        rates = f"{audio / ours:.2f} against {audio / theirs:.2f}"
        print(f"NanoCodec, audio s per s: {rates}, {theirs / ours:.1f} times")


def memory(file):
    codec = codecs.load(file, "cpu")
    decoder = codec.streaming_decoder(1)
    peak, resident = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        psutil.Process().memory_info().rss,
    )
    gc.collect()
    storages = [each.untyped_storage() for each in gc.get_objects() if type(each) is torch.Tensor]
    held = sum({each.data_ptr(): each.nbytes() for each in storages}.values())
    process = f"the process peaked at {peak / 1e9:.2f} GB and keeps {resident / 1e9:.2f} GB"
    return f"Fish with {decoder.slots} slot: {process}, with {held / 1e9:.3f} GB in tensors"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(in_fresh_process(memory, in_fresh_process(write_codec, Path(folder), "fish", "full")))
        speed(write_codec(Path(folder), KANI, "full"))
