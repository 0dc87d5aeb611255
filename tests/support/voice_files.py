"""Voices as files, and their upload."""

import io
from urllib.parse import quote

import av
import httpx
import numpy as np
from safetensors.numpy import save
from support.serving import ADMIN

SUFFIX = ".1e68beda@240.safetensors"


def embedding(value, shape=(1, 512, 125), name="speaker_wavs", dtype="f4"):
    return save({name: np.full(shape, value, dtype)})


def talk(seconds, rate=24_000, level=0.3):
    """A tone in syllables."""
    time = np.arange(int(seconds * rate)) / rate
    return (level * np.sin(2 * np.pi * 200 * time) * np.sin(2 * np.pi * 1.7 * time) ** 2).astype(np.float32)


def encoded(pcm, container="wav", codec="pcm_s16le", rate=24_000, layout="mono"):
    with av.open(data := io.BytesIO(), "w", container) as file:
        stream = file.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.atleast_2d(pcm), "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        file.mux(stream.encode(frame) + stream.encode(None))
    return data.getvalue()


def put(server, name, data, key=ADMIN, method="PUT"):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    url = f"{server.url}/v1/voices/{quote(name, safe='').replace('.', '%2E')}"
    return httpx.request(method, url, content=data, headers=headers, timeout=60)
