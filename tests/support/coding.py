"""Random codecs, codes and sounds."""

import os

import torch

from voxtick.bench.shapes import CODECS

SIZE = "full" if os.environ.get("VOXTICK_TEST_FULL_CODECS") else "tiny"
KANI = "nano-0.6kbps-12.5fps"
DECODERS = [name for name in CODECS if name != "s3"]
ONE_OF_EACH = [KANI, "fish", "mimi"]


def random_codes(codec, frames, seed=0):
    random = torch.Generator().manual_seed(seed)
    return torch.stack([torch.randint(size, (frames,), generator=random) for size in codec.codebook_sizes])


def frames_in(codec, seconds):
    return round(seconds * codec.sample_rate / codec.frame_samples)


def flat_ids(codes, offset=64410):
    """As KaniTTS writes them."""
    return (codes + offset + 4032 * torch.arange(4)[:, None]).T.flatten()


def sound(rate, seconds, seed=0):
    """Its pitch, noise and level keep changing, so that it gets many different codes."""
    random, samples = torch.Generator().manual_seed(seed), round(rate * seconds)
    knots = torch.rand(1, 3, 2 + int(12 * seconds), generator=random)
    pitch, noise, level = torch.nn.functional.interpolate(knots, samples, mode="linear")[0]
    tone = torch.cumsum((60 * 100**pitch).double() * 2 * torch.pi / rate, 0).sin().float()
    return level * (0.5 * tone + 0.2 * noise**3 * torch.randn(samples, generator=random))


def error(got, expected):
    """The largest difference, in standard deviations of the signal."""
    got, expected = torch.as_tensor(got), torch.as_tensor(expected)
    assert got.shape == expected.shape and expected.std() > 0.005
    return float((got - expected).abs().max() / expected.std())
