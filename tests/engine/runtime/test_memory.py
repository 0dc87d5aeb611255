"""Slots, rows and cache pages under limits, with ticks overlapped as on a GPU."""

import math
import random
from collections import Counter, defaultdict

import pytest
import torch
from support.oracle import Oracle, assert_same_speech
from support.stepping import speak, start, step, utterance

from voxtick.engine import Flag, SetupError
from voxtick.engine.interface.config import Config
from voxtick.engine.interface.slots import Pause, Phase, Sampling, Word
from voxtick.engine.interface.voices import open_library
from voxtick.engine.models.kyutai.family import KYUTAI
from voxtick.engine.models.kyutai.host.script import WordScript
from voxtick.engine.models.kyutai.model import KyutaiModel
from voxtick.engine.runtime.memory import MemoryNeeds, plan_memory
from voxtick.engine.serving.scheduler import Scheduler
from voxtick.engine.serving.service import Service

MB = 2**20
PUBLISHED = MemoryNeeds(ring=64 * MB, slot=9 * MB, row=14 * MB)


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
    """A ring has 40 pages of 16 KB, so one megabyte holds a ring and a half. An open text first claims 8."""
    return make_checkpoint(context=640)


def scheduled(folder, slots, overlap=True, **settings):
    config = Config(
        **{"hf_repo": folder, "device": "cpu", "dtype": "float32", "temp": 0, "cache_mb": 1} | settings
    )
    model = KyutaiModel(slots, config)
    library = open_library(KYUTAI, config, model.info.voices, model.encode, may_be_empty=False)
    scheduler = Scheduler(model, overlap=overlap, clock=lambda: 0)
    return model, scheduler, lambda name=None: (library.request(library.find(name)).result(),) * 2


def test_the_capacity_counts_only_streams_that_the_cache_can_start(long_rings):
    """Each newcomer is counted for half a ring and 4 pages to grow by, so the 128 pages are for 5."""
    _, scheduler, voices = scheduled(long_rings, 12, overlap=False, cache_mb=2, eager=True)
    scheduler.pace.is_real_time = False  # so that the machine's speed sets no limit
    assert scheduler.capacity == 5
    for slot in range(3):
        scheduler.open(slot, voices(), Sampling(), background=slot == 0)
    scheduler.tick()
    assert scheduler.capacity == 2 + (128 - 3 * 12) // 24
    for slot in (1, 2):
        scheduler.push(slot, Word("Short."))
        scheduler.end(slot)
    assert scheduler.capacity == 2 + 4


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_full_cache_delays_new_streams_and_never_a_playing_one(long_rings, device):
    """Each tick is read only after the next is launched, and slots are reused in between."""
    (model, scheduler, voices), rng = scheduled(long_rings, 9, device=device, n_q=3), random.Random(0)
    assert model.network.cache.pool.shape[1] == 2 + 64
    texts = [utterance(*pair) for pair in enumerate([22, 3, 9, 1, 7, 4, 2, 5, 3, 6, 2], start=10)]
    waiting, unsent, owners, codes = list(enumerate(texts)), {}, {}, [[] for _ in texts]
    most_waiting = most_running = 0
    while waiting or owners:
        for slot in set(range(9)) - owners.keys():
            if waiting:
                owners[slot], text = waiting.pop(0)
                scheduler.open(slot, voices(text.voice), Sampling())
                unsent[slot] = [*text.entries, None]
        for slot in owners:
            if unsent[slot] and rng.random() < 0.25:
                tokens = unsent[slot].pop(0)
                scheduler.push(slot, Word(tokens=tuple(tokens), speaker=None)) if tokens else scheduler.end(
                    slot
                )
        tick = scheduler.tick()
        delayed = list(filter(model._paging.is_waiting, owners))
        assert not any(codes[owners[slot]] for slot in delayed)
        most_waiting, most_running = max(most_waiting, len(delayed)), max(most_running, len(tick.voiced))
        for row, slot in enumerate(tick.voiced):
            codes[owners[slot]].append(tick.codes[row].tolist())
            if Flag.IS_EOS in tick.flags[slot]:
                del owners[slot]

    assert most_waiting >= 3 and most_running >= 5, (
        "a pool of a ring and a half must carry several open texts"
    )
    expected = Oracle(long_rings, n_q=3).speak(texts)
    assert codes == [[frame[:4] for frame in heard.codes] for heard in expected]
    assert model.network.cache.pages_in_use == 0


@pytest.mark.parametrize("sentence", [6, 1000])
def test_streams_that_outgrow_the_cache_go_on_in_fresh_segments_and_lose_no_word(
    long_rings, sentence, monkeypatch
):
    """Five streams claim 40 of the 64 pages, and then each gets more words than the rest can hold."""
    model, scheduler, voices = scheduled(long_rings, 5, n_q=1)
    added, add = defaultdict(list), WordScript.add
    monkeypatch.setattr(
        WordScript, "add", lambda script, *line: (added[script].append(line[0]), add(script, *line))
    )
    words = [f"the{'.' * (index % sentence == sentence - 1)}" for index in range(30)]
    for slot in range(5):
        scheduler.open(slot, voices(), Sampling())
    scheduler.tick()
    for slot in range(5):
        for word in words:
            scheduler.push(slot, Word(word, speaker=1))
        if slot == 4:
            scheduler.push(slot, Pause(300))  # more than its pages hold
        scheduler.end(slot)
    told = Counter()
    timed, cuts, frames = [[] for _ in range(5)], [[] for _ in range(5)], [0] * 5
    while any(map(scheduler.is_open, range(5))):
        before = {slot: stream.segment for slot, stream in model._open.items()}
        tick = scheduler.tick()
        assert not tick.failures and Flag.MISSING_WORDS not in tick.flags.values()
        for slot, time in tick.words:
            timed[slot].append(time)
        for slot in tick.voiced:
            frames[slot] += 1
        for slot, last in tick.flags.items():
            told.update((slot, flag) for flags in (*tick.earlier_flags.get(slot, ()), last) for flag in flags)
        for slot, stream in model._open.items():
            assert not model._paging.is_waiting(slot)
            if len(timed[slot]) < len(words):
                cuts[slot] += [(len(timed[slot]), frames[slot])] * (stream.segment is not before[slot])

    assert any(cuts) and model.network.cache.pages_in_use == 0
    assert [told[slot, Flag.AR_STEP] - 18 for slot in range(5)] == frames and frames[4] > 300
    assert [told[slot, Flag.WORD_FINISHED] for slot in range(5)] == [30, 30, 30, 30, 31]
    for times, its_cuts in zip(timed, cuts, strict=True):
        assert len(times) == len(words)
        for spoken, heard in its_cuts:  # Word times stay on the clock of the stream's audio.
            assert times[spoken - 1].stop_s < 0.08 * heard == pytest.approx(times[spoken].start_s - 0.16)
            assert sentence > len(words) or spoken % sentence == 0
    assert all(isinstance(lines[0], int) or lines[0][0] == 2 for lines in added.values()), "who speaks"


def test_an_abandoned_slot_gives_up_its_pages_and_can_still_go_on(long_rings, monkeypatch):
    """moshi-server says nothing when a client leaves. Its slot only runs out of words."""
    model = KyutaiModel(7, Config(hf_repo=long_rings, device="cpu", temp=0, cache_mb=1, n_q=2))
    service, text = Service(model), utterance(1, 9)
    (expected,) = speak(service, [text])
    codes = []

    def run(updates, until):
        for _ in range(200):
            _, flags, given = step(service, updates)
            codes.extend([given[0].tolist()] * (flags[0] & Flag.HAS_PCM))
            updates = []
            if until(flags):
                return True

    run(
        [update for slot in range(5) for update in text.updates(slot)[:8]],
        lambda flags: set(flags[:5]) == {Flag.MISSING_WORDS},
    )
    monkeypatch.setattr("voxtick.engine.serving.service.ABANDONED_SECONDS", math.inf)
    monkeypatch.setattr("voxtick.engine.serving.service.IDLE_SECONDS", 0)
    assert not run(utterance(2, 40).updates(5), lambda flags: flags[5])
    monkeypatch.setattr("voxtick.engine.serving.service.ABANDONED_SECONDS", 0)
    assert run([], lambda flags: flags[5] & Flag.HAS_PCM)
    parked = [model._open[slot].segment.parked is not None for slot in range(5)]
    assert parked[0] and not all(parked), "only as many as leave room for another stream"
    assert run(text.updates(0)[8:], lambda flags: flags[0] & Flag.IS_EOS)
    assert codes == expected.codes


@pytest.mark.cuda
def test_a_tick_and_an_admission_never_wait_for_the_gpu(checkpoint):
    config = Config(hf_repo=checkpoint, device="cuda")
    model = KyutaiModel(2, config)
    library = open_library(KYUTAI, config, model.info.voices, model.encode, may_be_empty=False)
    voice, frames = library.request(library.find(None)).result(), 0
    for index in range(40):
        torch.cuda.set_sync_debug_mode("error")
        try:
            if index == 0:
                model.open(0, (voice,), Sampling())
                for _ in range(30):
                    model.push(0, Word(tokens=(9,)))
            assert model.phase(0) in (Phase.STARTING, Phase.SPEAKING)
            results = model.tick([0])
        finally:
            torch.cuda.set_sync_debug_mode("default")
        frames += len(results().voiced)
    assert frames == 41 - max(model.stages.start_passes) > 40 - 18
