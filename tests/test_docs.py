"""The examples in the docs run."""

import re
from pathlib import Path

import numpy as np
from listening import decode
from serving import KEY

DOCS = Path(__file__).parents[1] / "docs"


def run_example(page, replacements):
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    for old, new in replacements.items():
        assert old in code
        code = code.replace(old, new)
    names = {}
    exec(code, names)
    return names


def test_the_engine_example(checkpoint):
    names = run_example("engine.md", {"kyutai/tts-1.6b-en_fr": str(checkpoint), "cuda": "cpu"})
    assert np.std(names["frames"]) > 0.01


def test_the_websocket_example(piper_server):
    names = run_example("protocol.md", {"8080": str(piper_server.port), "?": f"?auth_id={KEY}&"})
    assert np.std(names["pcm"]) > 0.01


def test_the_openai_example(piper_server):
    names = run_example("http.md", {"8080": str(piper_server.port), "unused": KEY})
    assert decode(names["audio"]).std() > 0.01


def test_the_native_websocket_example(piper_server):
    names = run_example("stream.md", {"8080": str(piper_server.port), "?": f"?api_key={KEY}&"})
    assert len(names["audio"]) > 8000
