"""Decodes audio, and has Whisper read it."""

import io
from functools import cache

import av
import numpy as np

from voxtick.bench.listener import WhisperListener


def decode(data, rate=24_000, **how):
    resampler = av.AudioResampler("flt", "mono", rate)
    with av.open(io.BytesIO(data), **how) as container:
        frames = [part for frame in (*container.decode(audio=0), None) for part in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames] or [[]])


def decode_raw(data, encoding, its_rate, rate=24_000):
    return decode(data, rate, format=encoding.removeprefix("pcm_"), options={"sample_rate": str(its_rate)})


_listener = cache(WhisperListener)


def word_error_rate(texts, clips):
    """Clips are 24 kHz PCM."""
    heard = [_listener().hear(clip) for clip in clips]
    errors, words = _listener().errors(texts, heard)
    print(f"{errors} errors in {words} words:", *heard, sep="\n")
    return errors / words
