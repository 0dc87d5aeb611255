"""Decodes many streams at once, each in a slot that carries on where it left off."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...common.errors import RequestError
from ..interface.code_format import CodeReader
from .stepper import Stepper

# The samples of all rows in one pass. This bounds the memory, and keeps a CPU's work near its caches.
PASS_SAMPLES = {"cpu": 2**15, "cuda": 2**19}


def as_array(values: Any) -> Any:
    """A tensor on any device as numpy's, and a list of tensors or arrays as plain lists."""
    if isinstance(values, list | tuple):
        return [each.tolist() if isinstance(each, Tensor | np.ndarray) else each for each in values]
    if not isinstance(values, Tensor):
        return values
    return (values.float() if values.is_floating_point() else values).numpy(force=True)


class StreamingDecoder:
    """Made by `Codec.streaming_decoder`. It is for one thread at a time."""

    def __init__(self, stepper: Stepper, id_offset: int | None) -> None:
        self.slots = stepper.slots
        self._stepper = stepper
        self._new_reader = CodeReader(stepper.format, id_offset)
        self._readers = [self._new_reader] * self.slots  # Each step reads with a copy.

    def step(self, codes: Mapping[int, Any]) -> dict[int, Tensor]:
        """Decode each slot's next codes, [codebooks, frames] or flat ids, to float32 PCM on the CPU.

        The slots may have any numbers of frames. If one's codes are bad, no slot moves on.
        """
        readers, frames = {}, {}
        for slot, its_codes in codes.items():
            readers[slot] = copy(self._readers[self._checked(slot)])
            try:
                frames[slot] = readers[slot].read(as_array(its_codes), by_frame=False)
            except RequestError as error:
                raise RequestError(f"slot {slot}: {error}") from None
        for slot, reader in readers.items():
            self._readers[slot] = reader
        return decode_frames(self._stepper, frames)

    def reset(self, slot: int) -> None:
        """The slot's next codes start a new stream."""
        self._stepper.reset(self._checked(slot))
        self._readers[slot] = self._new_reader

    def _checked(self, slot: int) -> int:
        if not (isinstance(slot, int | np.integer) and 0 <= slot < self.slots):
            raise RequestError(f"there is no slot {slot!r}: they are 0 to {self.slots - 1}")
        return slot


def decode_frames(stepper: Stepper, frames: Mapping[int, np.ndarray]) -> dict[int, Tensor]:
    """Decodes in passes. Each takes the slots that have frames left, as far as the shortest allows."""
    samples = stepper.format.frame_samples
    budget = max(1, PASS_SAMPLES.get(stepper.place.device.type, 0) // samples)
    pcm = {slot: np.empty(len(each) * samples, np.float32) for slot, each in frames.items()}
    order = sorted(frames, key=lambda slot: len(frames[slot]))
    group = stepper.max_rows if stepper.uses_graphs else min(stepper.max_rows, budget)
    for first in range(0, len(order), group):
        done = 0
        while slots := [slot for slot in order[first : first + group] if len(frames[slot]) > done]:
            most = max(budget // len(slots), stepper.frames if stepper.uses_graphs else 1)
            end = min(len(frames[slots[0]]), done + most)
            rows = stepper.launch(slots, np.stack([frames[slot][done:end] for slot in slots]))()
            for slot, row in zip(slots, rows, strict=True):
                pcm[slot][done * samples : end * samples] = row
            done = end
    return {slot: torch.from_numpy(each) for slot, each in pcm.items()}
