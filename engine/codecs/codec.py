"""A codec as programs see it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...common.errors import RequestError, SetupError
from ..interface.slots import MAX_SLOTS
from .loading import LoadedCodec
from .stepper import Stepper
from .streaming import StreamingDecoder, as_array, decode_frames

MAX_FRAMES_PER_STEP = 64


class Codec:
    """Made by `load`. Threads may share it. Bad input raises `RequestError`, and no input is ever changed."""

    def __init__(self, loaded: LoadedCodec) -> None:
        self._loaded, format = loaded, loaded.format
        self.sample_rate, self.frame_samples = format.sample_rate, format.frame_samples
        self.codebook_sizes, self.can_decode = format.sizes, format.decodes
        self.device, self.dtype = loaded.network.place.device, loaded.network.place.dtype

    def check(self, codes: Any, *, id_offset: int | None = None) -> Tensor:
        """What `decode` takes, checked, as int64 codes [codebooks, frames]."""
        frames = self._loaded.format.clip(as_array(codes), id_offset)
        return torch.from_numpy(frames.T[(frames >= 0).all(0)].astype(np.int64))

    def decode(self, codes: Any, *, id_offset: int | None = None) -> Tensor:
        """codes [codebooks, frames], or flat ids -> float32 pcm [samples], on the CPU"""
        frames = self._loaded.format.clip(as_array(codes), id_offset)
        return decode_frames(Stepper(self._loaded.network, self._loaded.format, 1), {0: frames})[0]

    def encode(self, pcm: Any) -> Tensor:
        """Mono pcm [samples] at `sample_rate`, from -1 to 1 -> int64 codes [codebooks, frames], on the CPU"""
        try:
            samples = np.asarray(as_array(pcm))
        except ValueError:
            raise RequestError("pcm must be one channel, of the shape [samples], not uneven lists") from None
        if samples.ndim == 0 or samples.size not in samples.shape:
            raise RequestError(f"pcm must be one channel, of the shape [samples], not {list(samples.shape)}")
        if samples.size and samples.dtype.kind != "f":
            raise RequestError(f"pcm must be floats from -1 to 1, not {samples.dtype}")
        return torch.from_numpy(self._loaded.encode(samples.ravel()))

    def streaming_decoder(
        self, slots: int, *, frames_per_step: int = 1, id_offset: int | None = None
    ) -> StreamingDecoder:
        """A table of slots that shares this codec's weights. On a GPU, steps of that length run in graphs."""
        if not 1 <= slots <= MAX_SLOTS:
            raise SetupError(f"the number of slots must be from 1 to {MAX_SLOTS}, not {slots}")
        if not 1 <= frames_per_step <= MAX_FRAMES_PER_STEP:
            raise SetupError(
                f"frames_per_step must be from 1 to {MAX_FRAMES_PER_STEP}, not {frames_per_step}"
            )
        return StreamingDecoder(self._loaded.stepper(slots, frames_per_step), id_offset)
