"""How much noise a 16-bit type adds to a codec's audio."""

from pathlib import Path

import torch

from ..common.errors import VoxtickError
from ..engine import codecs
from ..voices.audio_file import read_audio

CHEAPER_TYPES = ("float16", "bfloat16")


def signal_to_noise(source: str | Path, device: str, audio: Path) -> dict[str, float]:
    """In decibels, by type, against the same codes decoded in float32."""
    exact = codecs.load(source, device, dtype="float32")
    with audio.open("rb") as file:
        codes = exact.encode(read_audio(file, exact.sample_rate))
    if not (signal := exact.decode(codes)).any():
        raise VoxtickError(f"{audio} is empty")
    noises = {
        dtype: codecs.load(source, device, dtype=dtype).decode(codes) - signal for dtype in CHEAPER_TYPES
    }
    return {dtype: 20 * torch.log10(signal.norm() / noise.norm()).item() for dtype, noise in noises.items()}
