"""Turns one phrase's latent into audio a piece at a time, with the samples of decoding it whole."""

from typing import NamedTuple

import numpy as np
import onnxruntime

from ..phrase.sessions import run


class Stage(NamedTuple):
    session: onnxruntime.InferenceSession
    reach: float  # in frames


class Decoding:
    """Each stage runs on a window that is wider by its reach than what is kept of its output."""

    def __init__(self, stages: list[Stage], latent: np.ndarray, shared: dict[str, np.ndarray]) -> None:
        """`shared` has the stages' other inputs, by name. With no stages, `latent` is the audio itself."""
        self._stages, self._shared = stages, shared
        self._frames = latent.shape[-1]
        self._made: list[list[np.ndarray]] = [[latent], *([] for _ in stages)]  # what goes into each stage
        self._done = [0] * len(stages)  # the frames that have come out of each

    def read(self, frames: int) -> np.ndarray:
        """The audio that has not been read yet, up to this frame at least."""
        self._advance(len(self._stages) - 1, frames)
        audio, self._made[-1] = self._made[-1], []
        return np.concatenate([np.zeros(0, np.float32), *(each.ravel() for each in audio)])

    def _advance(self, index: int, frames: int) -> None:
        if index < 0 or (done := self._done[index]) >= min(frames, self._frames):
            return
        session, reach = self._stages[index]
        # The flow is quick but reaches far, so it takes at most two windows, and one for a short phrase.
        if index < len(self._stages) - 1 and (done or 2 * (frames + reach) > self._frames):
            frames = self._frames
        start, stop = int(max(done - reach, 0)), int(min(frames + reach, self._frames))
        self._advance(index - 1, stop)
        first, *others = (each.name for each in session.get_inputs())
        inputs = {first: np.concatenate(self._made[index], -1)[..., start:stop]}
        for name in others:  # A mask runs along time, and a speaker's embedding does not.
            value = self._shared[name]
            inputs[name] = value[..., start:stop] if value.shape[-1:] == (self._frames,) else value
        output = run(session, inputs)[0]
        # The phrase's own end needs no margin.
        self._done[index] = kept = stop if stop == self._frames else frames
        steps = output.shape[-1] // (stop - start)
        end = None if kept == stop else (kept - start) * steps
        self._made[index + 1].append(output[..., (done - start) * steps : end])
