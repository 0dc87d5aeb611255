"""The frames of one tick, while they are still in the memory that is shared with the worker."""

import numpy as np

from .encoding import to_s16le

ROWS_PER_PASS = 32  # so that a pass stays in the processor's cache
# A frame's samples, or the same frame already as 16-bit PCM.
Frame = np.ndarray | bytes


class TickAudio:
    """Each row comes out as a copy, so that a slow listener does not keep its neighbours' audio alive."""

    def __init__(self, pcm: np.ndarray) -> None:
        self._pcm = pcm  # [rows, samples]
        self._row_bytes = 2 * pcm.shape[1]
        self._encoded, self._encoded_pass = b"", -1

    def samples(self, row: int) -> np.ndarray:
        return self._pcm[row].copy()

    def s16le(self, row: int) -> bytes:
        """Most streams want this, so it is made for many rows at once. Ask for them in order."""
        number, index = divmod(row, ROWS_PER_PASS)
        if number != self._encoded_pass:
            rows = self._pcm[number * ROWS_PER_PASS : (number + 1) * ROWS_PER_PASS]
            self._encoded, self._encoded_pass = to_s16le(rows.ravel()), number
        return self._encoded[index * self._row_bytes : (index + 1) * self._row_bytes]
