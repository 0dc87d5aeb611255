"""The model that costs nothing."""

import numpy as np
import psutil
import pytest
from support.serving import run

from voxtick.engine.interface.slots import Flag


def test_each_word_is_four_quiet_frames_and_a_pause_is_silent(hum_server):
    messages = hum_server.speak('One <break time="0.16s"/> two.', background=True)
    times = [(word["text"], word["start_s"], word["stop_s"]) for word in messages.of_type("word")]
    assert times == [("One", 0, 0.32), ("two.", 0.48, 0.8)]
    peaks = np.abs(messages.pcm).reshape(-1, 1920).max(axis=1)
    assert list(peaks > 0.01) == [True] * 4 + [False] * 2 + [True] * 4 + [False]
    assert peaks.max() < 0.2
    assert messages.of_type("audio")[-1]["flags"] & Flag.IS_EOS


def test_it_has_a_voice_and_does_without_torch(hum_server):
    assert hum_server.voice_names() == ["default"]
    assert hum_server.status()["workers"][0].items() >= {"path": "NumPy", "degraded": None}.items()
    worker = psutil.Process(hum_server.status()["workers"][0]["pid"])
    libraries = " ".join(each.path for each in worker.memory_maps())
    assert "numpy" in libraries
    assert "libtorch" not in libraries


def test_with_auto_the_model_says_how_many_slots_there_are(hum_server):
    assert hum_server.status()["slots"]["total"] == 4096
    assert "with 4096 slots" in hum_server.log


@pytest.mark.parametrize("slots", ["4097", "many"])
def test_other_slots_are_refused(slots):
    done = run("serve", "--model", "hum", "--port", 0, "--slots", slots)
    assert done.returncode == 1
    assert "auto or a number from 1 to 4096" in done.stderr
