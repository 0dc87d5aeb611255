"""Decodes audio, and has Whisper read it."""

import io
from functools import cache

import av
import jiwer
import numpy as np

from voxtick.gateway.audio import streaming_wav_header, to_s16le


def decode(data, rate=24_000, **how):
    resampler = av.AudioResampler("flt", "mono", rate)
    with av.open(io.BytesIO(data), **how) as container:
        frames = [part for frame in (*container.decode(audio=0), None) for part in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames] or [[]])


def decode_raw(data, encoding, its_rate, rate=24_000):
    return decode(data, rate, format=encoding.removeprefix("pcm_"), options={"sample_rate": str(its_rate)})


@cache
def _whisper():
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    name = "openai/whisper-base"
    return WhisperProcessor.from_pretrained(name), WhisperForConditionalGeneration.from_pretrained(name)


def word_error_rate(texts, clips):
    """Clips are 24 kHz PCM of at most 30 s."""
    processor, model = _whisper()
    audio = [decode(streaming_wav_header() + to_s16le(clip), 16_000) for clip in clips]
    inputs = processor(audio, sampling_rate=16_000, return_tensors="pt", return_attention_mask=True)
    heard = processor.batch_decode(model.generate(**inputs, language="en"), skip_special_tokens=True)
    normalize = processor.tokenizer.normalize
    rate = jiwer.wer([normalize(text) for text in texts], [normalize(text) for text in heard])
    print(
        f"word error rate {rate:.1%} on {sum(len(text.split()) for text in texts)} words:", *heard, sep="\n"
    )
    return rate
