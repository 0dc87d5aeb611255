"""One stream's phrases cannot hold up another's. A phrase here does what its words say."""

import math
import threading
from collections import defaultdict

import numpy as np
import pytest
from support.phrases.speaking import finish, speak_all, start
from support.serving import wait_until

from voxtick.common import garbage
from voxtick.common.errors import RequestError
from voxtick.engine.interface.config import Config
from voxtick.engine.interface.slots import SAMPLE_RATE, Phase, Word, WordTime
from voxtick.engine.models.phrase import cores
from voxtick.engine.models.phrase import model as model_module
from voxtick.engine.models.phrase.job import expect_audio, note_outsized, note_waste
from voxtick.engine.models.phrase.model import PhraseModel
from voxtick.engine.models.phrase.speaker import Phrase
from voxtick.voices.formats import FileFormat, VoiceFile


class Obedient:
    def __init__(self):
        self.go_on, self.threads = threading.Event(), defaultdict(list)

    def speak(self, words, random, variation):
        if "outsized" in words:
            note_outsized()
        if "wasteful" in words:
            note_waste()
        if "promising" in words:
            expect_audio(1000)
        self.threads[words[0]].append(threading.current_thread())
        if "hang" in words:
            self.go_on.wait()

        def read(stop):
            nonlocal done
            if "endless" in words and done:
                self.go_on.wait(0.01)
            count, done = round((stop - done) * SAMPLE_RATE), stop
            return np.full(count, 0.1, np.float32)

        done, seconds = 0, 10**5 if "endless" in words else 0 if "silent" in words else 0.1
        return Phrase(read, seconds, [WordTime(0, 0)] * len(words), 0)


@pytest.fixture
def speaker():
    yield (speaker := Obedient())
    speaker.go_on.set()


@pytest.fixture
def voice(tmp_path):
    return VoiceFile(tmp_path / "a", (tmp_path / "a").touch())


@pytest.fixture
def model(speaker, voice, monkeypatch):
    monkeypatch.setattr(model_module, "CORES", 2)
    monkeypatch.setattr(cores, "STALLED_SECONDS", math.inf)
    monkeypatch.setattr(cores, "HEAVY_DEBT_SECONDS", math.inf)
    model = PhraseModel(8, Config(device="cpu"), FileFormat("Test", ""), lambda _: speaker, "")
    model.encode(voice)
    yield model
    for slot in list(model._open):
        model.free(slot)


def begin(model, voice, text, slots):
    for slot in slots:
        start(model, slot, voice, map(Word, text.split()))


def drive_until(model, slots, condition):
    wait_until(
        lambda: model.compute([slot for slot in slots if model.phase(slot) is Phase.COMPUTING]) or condition()
    )


@pytest.mark.parametrize("word", ["outsized", "wasteful", "w" * 41])
def test_heavy_phrases_share_one_turn_however_many_they_are(model, speaker, voice, word):
    begin(model, voice, f"hang {word}", hostile := range(1, 7))
    begin(model, voice, "Hello.", [0])
    assert len(finish(model, 0, hostile).words) == 1
    drive_until(model, hostile, lambda: speaker.threads["hang"])
    assert len(speaker.threads["hang"]) == 1
    speaker.go_on.set()
    assert [len(finish(model, slot, hostile[slot:]).words) for slot in hostile] == [2] * 6


def test_a_stream_that_costs_more_than_its_audio_lasts_becomes_heavy(model, speaker, voice, monkeypatch):
    begin(model, voice, "silent too. hang", hostile := range(1, 7))
    for slot in hostile:
        drive_until(model, [slot], lambda slot=slot: model.phase(slot) is Phase.SPEAKING)
        model.tick([slot])
    monkeypatch.setattr(cores, "HEAVY_DEBT_SECONDS", 0)
    drive_until(model, hostile, lambda: speaker.threads["hang"])
    assert sum(model._open[slot].job.is_running for slot in hostile) == 1


@pytest.mark.parametrize(("text", "is_heavy"), [("hang", True), ("hang promising", False)])
def test_audio_that_is_being_made_counts_for_its_phrase(model, speaker, voice, monkeypatch, text, is_heavy):
    begin(model, voice, text, [0])
    drive_until(model, [0], lambda: speaker.threads["hang"])
    monkeypatch.setattr(cores, "HEAVY_DEBT_SECONDS", 0)
    assert cores._is_heavy(model._open[0].job) == is_heavy


def test_a_new_stream_starts_while_every_core_is_taken(model, speaker, voice):
    begin(model, voice, "hang", [1, 2])
    begin(model, voice, "Hello.", [0])
    assert len(finish(model, 0, [1, 2]).words) == 1


def test_a_long_phrase_gives_way_between_its_pieces_and_ends_with_its_stream(model, speaker, voice):
    begin(model, voice, "endless", [1, 2, 3])
    drive_until(model, [1, 2, 3], lambda: len(speaker.threads["endless"]) == 3)
    begin(model, voice, "Hello. Again.", [0])
    assert len(finish(model, 0).words) == 2
    for slot in (1, 2, 3):
        model.free(slot)
    wait_until(lambda: not any(thread.is_alive() for thread in speaker.threads["endless"]))


def test_a_phrase_that_hangs_loses_its_turn_and_then_fails_its_own_stream(model, speaker, voice, monkeypatch):
    begin(model, voice, "hang", [1, 2, 3])
    drive_until(model, [1, 2, 3], lambda: len(speaker.threads["hang"]) == 3)
    monkeypatch.setattr(cores, "STALLED_SECONDS", 0)
    assert len(speak_all(model, voice, [Word("Hello.")]).words) == 1
    monkeypatch.setattr(cores, "HUNG_SECONDS", 0)
    with pytest.raises(RequestError, match="a phrase hung") as caught:
        finish(model, 1)
    assert caught.value.code == "engine_failed"
    monkeypatch.setattr(cores, "STUCK_SECONDS", 0)
    with pytest.raises(RuntimeError, match="3 phrases hang"):  # This ends a worker, which is then replaced.
        model.compute([])
    speaker.go_on.set()
    wait_until(lambda: not any(thread.is_alive() for thread in speaker.threads["hang"]))
    model.compute([])


def test_a_voice_that_hangs_on_its_sample_is_refused(model, speaker, voice, monkeypatch):
    monkeypatch.setattr(cores, "HUNG_SECONDS", 0.01)
    speaker.sample_text = "hang"
    with pytest.raises(RequestError, match=r"cannot load 'a' \(a phrase hung"):
        model.encode(VoiceFile(voice.path, "changed"))


def test_phrases_that_are_silent_or_waste_time_do_not_lower_the_capacity(model, voice):
    speak_all(model, voice, map(Word, ["silent", "too.", "wasteful", "too."] * 8))
    assert model.most_streams == math.inf
    speak_all(model, voice, [Word("Hello.")] * 8)
    assert model.most_streams < math.inf


def test_memory_is_returned_only_between_phrases_and_not_each_time(model, speaker, voice, monkeypatch):
    returns = []
    monkeypatch.setattr(garbage, "return_freed_memory", lambda: returns.append(1))
    begin(model, voice, "hang", [0])
    drive_until(model, [0], lambda: speaker.threads["hang"])
    model.free(0)
    model.on_idle()
    assert not returns
    speaker.go_on.set()
    speaker.threads["hang"][0].join()
    model.on_idle()
    model.on_idle()
    assert len(returns) == 1
