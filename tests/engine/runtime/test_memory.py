"""Slots, rows and cache pages under limits, with ticks overlapped as on a GPU."""

import random

import pytest
import torch
from oracle import Oracle, assert_same_speech
from stepping import speak, start, utterance

from voxtick.engine import Flag, SetupError
from voxtick.engine.config import Config
from voxtick.engine.dsm.model import DsmModel
from voxtick.engine.memory import Needs, plan_memory
from voxtick.engine.scheduler import Scheduler
from voxtick.engine.slots import Sampling, Word
from voxtick.engine.voice_setup import open_library

MB = 2**20
PUBLISHED = Needs(ring=64 * MB, slot=9 * MB, row=14 * MB)


@pytest.mark.parametrize("free", [300, 5000, 20_000, 75_000, 10**6])
def test_automatic_slots_use_the_memory_and_no_more(free):
    plan = plan_memory(None, Config(), PUBLISHED, free * MB)
    fixed = plan.slots * PUBLISHED.slot + plan.rows * PUBLISHED.row
    assert fixed + plan.cache_bytes <= 0.9 * free * MB
    assert plan.rows == min(plan.slots, 512)
    assert plan.slots == 4096 or 0.5 <= plan.cache_bytes / (plan.slots * PUBLISHED.ring) < 0.7


def test_too_little_memory_names_the_setting_to_change():
    with pytest.raises(SetupError, match="too little memory for 900 slots"):
        plan_memory(900, Config(), PUBLISHED, 10_000 * MB)
    with pytest.raises(SetupError, match="cache_mb is 60, but one stream may need 64"):
        plan_memory(1, Config(cache_mb=60), PUBLISHED, 10_000 * MB)


def test_more_slots_than_rows(checkpoint):
    texts = [utterance(*pair) for pair in enumerate([9, 3, 8, 5, 2])]
    assert_same_speech(speak(start(checkpoint, 5, max_rows=2), texts), Oracle(checkpoint).speak(texts))


@pytest.fixture(scope="module")
def long_rings(make_checkpoint):
    """A ring has 40 pages of 16 KB, so one megabyte holds a ring and a half."""
    return make_checkpoint(context=640)


def test_the_capacity_counts_only_streams_that_the_cache_can_start(long_rings):
    config = Config(hf_repo=long_rings, device="cpu", cache_mb=2, eager=True)
    model = DsmModel(6, config)
    library = open_library(config, model.info.voices, model.encode, may_be_empty=False)
    scheduler, voices = Scheduler(model), (library.request(library.find(None)).result(),)
    scheduler.pace.is_real_time = False  # so that the machine's speed sets no limit
    assert scheduler.capacity == 3
    for slot in range(3):
        scheduler.open(slot, voices, Sampling(), background=slot == 0)
    assert scheduler.capacity == 2
    for slot in (1, 2):
        scheduler.push(slot, Word("Short."))
        scheduler.end(slot)
    assert scheduler.capacity == 4


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_full_cache_delays_new_streams_and_never_a_playing_one(long_rings, device):
    """Each tick is read only after the next is launched, and slots are reused in between."""
    config = Config(hf_repo=long_rings, device=device, dtype="float32", temp=0, cache_mb=1)
    model, rng = DsmModel(None, config), random.Random(0)
    assert (model.slots, model.network.cache.pool.shape[1]) == (3, 2 + 64)
    library = open_library(config, model.info.voices, model.encode, may_be_empty=False)
    scheduler = Scheduler(model, overlap=True, clock=lambda: 0)
    texts = [utterance(*pair) for pair in enumerate([12, 3, 9, 1, 7, 4, 2])]
    waiting, unsent, owners, codes = list(enumerate(texts)), {}, {}, [[] for _ in texts]
    most_waiting = most_running = 0
    while waiting or owners:
        for slot in set(range(3)) - owners.keys():
            if waiting:
                owners[slot], text = waiting.pop(0)
                scheduler.open(slot, (library.request(library.find(text.voice)).result(),) * 2, Sampling())
                unsent[slot] = [*text.entries, None]
        for slot in owners:
            if unsent[slot] and rng.random() < 0.4:
                tokens = unsent[slot].pop(0)
                scheduler.push(slot, Word(tokens=tuple(tokens), speaker=None)) if tokens else scheduler.end(
                    slot
                )
        delayed = set(model._awaiting_pages)
        assert not any(codes[owners[slot]] for slot in delayed)
        tick = scheduler.tick()
        most_waiting, most_running = max(most_waiting, len(delayed)), max(most_running, len(tick.voiced))
        for row, slot in enumerate(tick.voiced):
            codes[owners[slot]].append(tick.codes[row].tolist())
            if Flag.IS_EOS in tick.flags[slot]:
                del owners[slot]

    assert most_waiting == 2 and most_running == 3, "ended texts must give up what they cannot need"
    assert codes == [[frame[:9] for frame in heard.codes] for heard in Oracle(long_rings).speak(texts)]
    assert model.network.cache.pages_in_use == 0


@pytest.mark.cuda
def test_a_tick_and_an_admission_never_wait_for_the_gpu(checkpoint):
    config = Config(hf_repo=checkpoint, device="cuda")
    model = DsmModel(2, config)
    library = open_library(config, model.info.voices, model.encode, may_be_empty=False)
    voice, frames = library.request(library.find(None)).result(), 0
    for step in range(40):
        torch.cuda.set_sync_debug_mode("error")
        try:
            if step == 0:
                model.open(0, (voice,), Sampling())
                for _ in range(30):
                    model.push(0, Word(tokens=(9,)))
            results = model.tick([0])
        finally:
            torch.cuda.set_sync_debug_mode("default")
        frames += len(results().voiced)
    assert frames == 40 - 18
