"""A model that the package knows nothing of is served once it has been added to the registry."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from support.serving import ADMIN, running_server

PROGRAM = [sys.executable, "-c", "import beep; beep.main()"]


def pitch(pcm):
    return np.fft.rfftfreq(len(pcm), 1 / 24_000)[np.abs(np.fft.rfft(pcm)).argmax()]


def test_a_phrase_model_from_outside_speaks_through_a_server(tmp_path):
    for name, content in {
        "low.pitch": "200",
        "high.pitch": "800",
        "bad.pitch": "?",
        "other.onnx": "",
    }.items():
        (tmp_path / name).write_text(content)
    paths = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    options = ["--model", "beep", "--voices", tmp_path, "--admin-key", ADMIN]
    with running_server(*options, command=PROGRAM, PYTHONPATH=paths) as server:
        reply = server.speak("One two three.")
        words = [(word["text"], word["start_s"]) for word in reply.of_type("word")]
        assert words == [("One", 0), ("two", 0.25), ("three.", 0.5)]
        assert pitch(reply.pcm) == pytest.approx(200, abs=2)
        assert pitch(server.speak("Four.", voice="high.pitch").pcm) == pytest.approx(800, abs=4)

        assert "Beep cannot load 'bad.pitch'" in server.invoke("beep", text="Five.", speaker="bad").text
        rejected = {each["file"]: each["reason"] for each in server.voices()["rejected"]}
        assert rejected["other.onnx"].endswith("this one takes Beep voices, named NAME.pitch")

        assert server.load("second", source="beep", voices=str(tmp_path)).status_code == 200
        assert server.invoke("second", text="Six.").status_code == 200
