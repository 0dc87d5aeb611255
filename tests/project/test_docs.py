"""The examples in the docs run."""

import numpy as np
from support.examples import run_example
from support.listening import decode
from support.serving import KEY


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
